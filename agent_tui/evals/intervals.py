"""Pass rates and their differences, with 95% intervals.

The unit is the task. Repeats make a task's own rate more exact, but tell nothing of other tasks, so they
never narrow an interval.
"""

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean

_Z = NormalDist().inv_cdf(0.975)

Interval = tuple[float, float]


def rate_interval(rates: Sequence[float]) -> Interval:
    """Wilson's, around the mean of the tasks' rates."""
    count, rate = len(rates), fmean(rates)
    centre = rate + _Z**2 / (2 * count)
    reach = _Z * sqrt(rate * (1 - rate) / count + _Z**2 / (4 * count**2))
    scale = 1 + _Z**2 / count
    return _bounded((centre - reach) / scale, (centre + reach) / scale, lowest=0)


def difference_interval(differences: Sequence[float]) -> Interval:
    """Agresti and Min's for matched pairs, from each task's difference.

    It adds two tasks' worth of doubt, so that a few tasks which all agree do not pass for certainty.
    """
    count = len(differences) + 2
    mean = sum(differences) / count
    mean_square = (sum(difference**2 for difference in differences) + 1) / count
    reach = _Z * sqrt((mean_square - mean**2) / count)
    return _bounded(mean - reach, mean + reach, lowest=-1)


def _bounded(low: float, high: float, lowest: float) -> Interval:
    return round(max(lowest, low), 6), round(min(1, high), 6)
