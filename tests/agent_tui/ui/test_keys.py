import pytest

from agent_tui.ui.keys import KeyMap


def test_an_action_takes_the_chosen_keys():
    keys = KeyMap({"expand": "Ctrl+E, f5"})
    assert (keys.problems, keys.action("f5"), keys.action("ctrl+o")) == ([], "expand", None)
    assert "ctrl+e, f5" in dict(keys.describe())


def test_two_actions_can_swap_keys():
    keys = KeyMap({"prompt.send": "ctrl+j", "prompt.newline": "enter"})
    assert (keys.problems, keys.action("enter")) == ([], "prompt.newline")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"expnd": "f5"}, "Did you mean 'expand'?"),
        ({"expand": "control-e"}, "'control-e' is not a key"),
        ({"expand": "ctrl+banana"}, "is not a key"),
        ({"expand": ""}, "is not a key"),
        ({"expand": "x"}, "needed for typing"),
        ({"expand": "ctrl+c"}, "ctrl+c is taken by quit"),
        ({"approval.approve": "n"}, "n is taken by approval.reject"),
    ],
)
def test_a_bad_entry_is_explained_and_the_default_stays(entry, message):
    keys = KeyMap(entry)
    (problem,) = keys.problems
    assert message in problem
    assert keys.describe() == KeyMap({}).describe()
