import pytest

from agent_tui.models.protocol import ModelError
from agent_tui.models.retries import (
    MAX_ADJUSTMENTS,
    MAX_ATTEMPTS,
    MAX_BACKOFF,
    MAX_BAD_REPLIES,
    OPEN_SECONDS,
    Retrier,
    Retry,
)

DOWN = ModelError("server", "down")


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def until_given_up(retrier, error=DOWN):
    return list(iter(lambda: retrier.failed(error), None))


@pytest.mark.parametrize("kind", ["auth", "quota", "request", "overflow"])
def test_a_final_fault_is_not_retried_even_with_a_fallback(kind):
    assert Retrier(["main", "spare"]).failed(ModelError(kind, "no")) is None


def test_delays_grow_to_a_ceiling_and_then_it_gives_up():
    delays = [retry.delay for retry in until_given_up(Retrier(["main"]))]
    assert len(delays) == MAX_ATTEMPTS - 1
    assert delays == sorted(delays) and delays[0] < 1 and MAX_BACKOFF / 2 < delays[-1] <= MAX_BACKOFF


def test_bad_replies_get_fewer_attempts():
    assert len(until_given_up(Retrier(["main"]), ModelError("empty", ""))) == MAX_BAD_REPLIES - 1


def test_retry_after_is_obeyed_unless_it_is_long():
    def after(seconds, *models):
        return Retrier(models).failed(ModelError("rate_limit", "wait", retry_after=seconds))

    assert after(20, "main", "spare") == Retry("main", 20)
    assert after(90, "main", "spare") == Retry("spare", 0)
    assert after(90, "main") == Retry("main", 90)
    assert after(7200, "main") is None


def test_a_success_or_giving_up_clears_the_count():
    retrier = Retrier(["main"])
    retrier.failed(DOWN)
    retrier.succeeded()
    assert len(until_given_up(retrier)) == len(until_given_up(retrier)) == MAX_ATTEMPTS - 1


def test_the_breaker_moves_down_the_fallbacks():
    models = [retry.model for retry in until_given_up(Retrier(["main", "second", "third"]))]
    assert models == ["main"] * 2 + ["second"] * 3 + ["third"] * MAX_ATTEMPTS


def test_the_main_model_gets_one_trial_after_its_rest():
    clock = Clock()
    retrier = Retrier(["main", "spare"], clock)
    for _ in range(3):
        retrier.failed(DOWN)
    retrier.succeeded()
    assert retrier.current == "spare"
    clock.now += OPEN_SECONDS
    retrier.succeeded()
    assert retrier.current == "main"
    assert retrier.failed(DOWN) == Retry("spare", 0)


def test_slow_failures_do_not_go_round_for_ever():
    clock = Clock()
    retrier = Retrier(["main", "spare"], clock)
    outcomes = []
    for _ in range(3 + MAX_ATTEMPTS):
        clock.now += 2 * OPEN_SECONDS
        outcomes.append(retrier.failed(DOWN))
    assert outcomes[-1] is None


def test_an_adjusted_request_goes_to_the_same_model_at_once_but_not_for_ever():
    retrier = Retrier(["main", "spare"])
    retries = [retrier.failed(ModelError("adjusted", "")) for _ in range(MAX_ADJUSTMENTS + 1)]
    assert retries == [("main", 0)] * MAX_ADJUSTMENTS + [None]
    assert Retrier(["main", "spare"]).failed(ModelError("filter", "")) is None
