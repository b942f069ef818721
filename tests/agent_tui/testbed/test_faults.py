import json
import urllib.error
import urllib.request
from http.client import IncompleteRead

import pytest

from agent_tui import UsageError
from agent_tui.testbed import Faults, Provider, say
from agent_tui.testbed.faults import REPLY_KINDS, WAYS, FaultSchedule


def draws(faults, point, kinds, count):
    schedule = FaultSchedule(faults)
    return [schedule.draw(point, kinds) for _ in range(count)]


def ask(provider, body=b'{"messages": [{"role": "user", "content": "Hi"}]}'):
    """The text of a whole reply, or else the status or "cut"."""
    try:
        with urllib.request.urlopen(f"{provider.api_base()}/chat/completions", body) as response:
            lines = [line.removeprefix("data: ") for line in response.read().decode().split("\n\n") if line]
    except urllib.error.HTTPError as refusal:
        return refusal.code
    except IncompleteRead:
        return "cut"
    if lines[-1:] != ["[DONE]"]:
        return "cut"
    choices = [choice for line in lines[:-1] for choice in json.loads(line)["choices"]]
    return "".join(choice["delta"].get("content", "") for choice in choices)


def test_a_seed_keeps_its_meaning():
    faults = Faults(3)
    assert [str(it) for it in draws(faults, "request", REPLY_KINDS, 8) if it] == [
        "request 2: refused (401)",
        "request 7: slow (stalls)",
    ]


def test_one_site_does_not_shift_the_faults_of_another():
    busy = FaultSchedule(Faults(5, rate=0.5))
    mixed = [(busy.draw("command", ["killed"]), busy.draw("request", REPLY_KINDS))[1] for _ in range(30)]
    assert mixed == draws(Faults(5, rate=0.5), "request", REPLY_KINDS, 30)
    assert mixed != draws(Faults(6, rate=0.5), "request", REPLY_KINDS, 30)


def test_only_the_chosen_kinds_come_at_about_their_rate():
    faults = [it for it in draws(Faults(1, ["cut", "store"], 0.3), "request", REPLY_KINDS, 1000) if it]
    assert {(it.kind, it.way) for it in faults} == {("cut", way) for way in WAYS["cut"]}
    assert 250 < len(faults) < 350


@pytest.mark.parametrize("details", [{"kinds": ["fire"]}, {"kinds": "cut"}, {"rate": 2}, {"limit": -1}])
def test_senseless_faults_are_refused(details):
    with pytest.raises(UsageError):
        Faults(1, **details)


def test_a_provider_gives_each_line_whole_once_despite_faults():
    with Provider(
        [say("One two"), say("Three")], faults=Faults(2, ["cut", "refused"], 1, limit=6)
    ) as provider:
        heard = [ask(provider) for _ in range(8)]
    fired = [int(it.way) if it.kind == "refused" else "cut" for it in provider.fault_schedule.fired]
    assert heard == [*fired, "One two", "Three"] and "cut" in fired and len(set(fired)) > 1


def test_a_provider_refuses_what_is_no_request():
    with Provider([say("Kept")]) as provider:
        assert [ask(provider, b"{"), ask(provider, b'{"messages": [1]}'), ask(provider)] == [400, 400, "Kept"]


@pytest.mark.parametrize(("line", "error"), [(lambda _: 1 / 0, ZeroDivisionError), ("Hello", TypeError)])
def test_what_is_wrong_with_a_line_is_raised_at_the_end(line, error):
    with pytest.raises(error), Provider([line]) as provider:
        assert ask(provider) == 400
