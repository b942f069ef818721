"""Which faults a seed stands for."""

import random
import threading
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from agent_tui.errors import UsageError

# Each kind, and the ways in which it strikes. A change here changes what every seed means.
WAYS = {
    "slow": ("trickles", "trickles", "stalls"),
    "cut": ("dropped", "ended"),
    "refused": ("429", "500", "503", "401", "402"),
    "killed": ("between commands", "before the work", "after the work"),
    "store": ("once", "until resumed"),
}
KINDS = tuple(WAYS)
REPLY_KINDS = ("slow", "cut", "refused")
# A step writes to the store some four times for each request that it makes.
_WRITES_A_STEP = 4


@dataclass(frozen=True)
class Faults:
    """`rate` is the chance for each request, command and step. After `limit` faults, no more come."""

    seed: int
    kinds: Collection[str] = KINDS
    rate: float = 0.2
    limit: int = 20

    def __post_init__(self) -> None:
        if isinstance(self.kinds, str):
            raise UsageError(f'`kinds` must be a list, such as ["{self.kinds}"].')
        for kind in self.kinds:
            if kind not in KINDS:
                raise UsageError(f"There is no fault {kind!r}. Choose from {', '.join(KINDS)}.")
        if not 0 <= self.rate <= 1:
            raise UsageError(f"The rate of faults cannot be {self.rate}. Give a number from 0 to 1.")
        if self.limit < 0:
            raise UsageError(f"The limit of faults cannot be {self.limit}. Give 0 or more.")


@dataclass(frozen=True)
class Fault:
    kind: str
    way: str
    place: str  # such as "request 3"

    def __str__(self) -> str:
        return f"{self.place}: {self.kind} ({self.way})"


class FaultSchedule:
    """Each place has a generator of its own, so that no fault depends on how the others are timed."""

    def __init__(self, faults: Faults | None) -> None:
        self._faults = faults or Faults(0, kinds=())
        self._visits: Counter[str] = Counter()
        self._lock = threading.Lock()
        self.fired: list[Fault] = []

    def draw(self, point: str, kinds: Collection[str]) -> Fault | None:
        """The fault for this visit of a site. Whoever makes it happen adds it to `fired`."""
        with self._lock:
            fault = self.peek(point, kinds)
            self._visits[point] += 1
        return fault

    def peek(self, point: str, kinds: Collection[str]) -> Fault | None:
        wanted = [kind for kind in kinds if kind in self._faults.kinds]
        place = f"{point} {self._visits[point] + 1}"
        # Of all its methods, only `random` is promised to give the same numbers in every Python.
        chance = random.Random(f"{self._faults.seed} {place}").random
        rate = self._faults.rate / (_WRITES_A_STEP if wanted == ["store"] else 1)
        if not wanted or len(self.fired) >= self._faults.limit or chance() >= rate:
            return None
        kind = wanted[int(chance() * len(wanted))]
        return Fault(kind, WAYS[kind][int(chance() * len(WAYS[kind]))], place)
