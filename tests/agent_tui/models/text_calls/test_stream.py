import pytest

from agent_tui.models.protocol import Reply
from agent_tui.models.text_calls.stream import StreamFilter, split_reasoning

CALL = '<tool_call>{"name": "shell", "arguments": {"command": "ls"}}</tool_call>'


def streamed(text, size, answer):
    shown = {"text": "", "reasoning": "", "arguments": ""}
    stream = StreamFilter(lambda kind, piece: shown.update({kind: shown[kind] + piece}))
    for start in range(0, len(text), size):
        stream("text", text[start : start + size])
    stream.finish(answer)
    return shown


@pytest.mark.parametrize("size", [1, 2, 5, 200])
def test_thoughts_and_calls_are_kept_out_of_the_streamed_answer(size):
    shown = streamed(f"\n<think>Is a <b?</think>\n\nIf a <b and [x] {CALL}", size, "If a <b and [x]")
    assert shown == {"reasoning": "Is a <b?", "text": "If a <b and [x] ", "arguments": CALL}


@pytest.mark.parametrize("size", [1, 3, 200])
@pytest.mark.parametrize("text", [f"It wrote `{CALL}` there.", '{"a": 1}', "Use `<think>` <", "<", "  plain"])
def test_text_that_was_no_call_arrives_whole(text, size):
    assert streamed(text, size, text)["text"] == text


@pytest.mark.parametrize(
    ("text", "reasoning", "answer"),
    [
        ("<think>\nPerhaps 5? No.\n</think>\n\nIt is 4.", "Perhaps 5? No.", "It is 4."),
        ("[THINK]Hm.[/THINK]It is 4.", "Hm.", "It is 4."),
        ("The template opened it.\n</think>\nIt is 4.", "The template opened it.", "It is 4."),
        ("<think>Cut off in the mid", "Cut off in the mid", ""),
    ],
)
def test_a_leading_block_of_thoughts_is_reasoning(text, reasoning, answer):
    assert split_reasoning(Reply(text)) == Reply(answer, reasoning)


@pytest.mark.parametrize("text", ["Strip `<think>` and `</think>`.", "It ends so:\n```\n</think>\n```"])
def test_tags_that_an_answer_is_about_stay_in_it(text):
    assert split_reasoning(Reply(text)) == Reply(text)
