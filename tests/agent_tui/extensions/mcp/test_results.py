import pytest

from agent_tui.extensions.mcp.connection import with_structured_content


@pytest.mark.parametrize(
    ("texts", "structured", "shown"),
    [
        (["1 found"], {"items": ["é"]}, '1 found\n{"items": ["é"]}'),
        ([], {"items": []}, '{"items": []}'),
        ([""], {"a": 1}, '{"a": 1}'),
        (['{"a": 1}'], {"a": 1, "b": 2}, '{"a": 1}\n{"a": 1, "b": 2}'),
    ],
)
def test_structured_content_follows_a_summary(texts, structured, shown):
    assert with_structured_content(texts, structured) == shown


@pytest.mark.parametrize(
    ("texts", "structured"),
    [
        (["words"], None),
        (['{\n "b": 2,\n "a": 1\n}'], {"a": 1, "b": 2}),
        (["Found:", '{"a": 1}'], {"a": 1}),
        (["words"], {"result": "words"}),
        (["42"], {"result": 42}),
        (['{"a": 1}', '{"a": 2}'], {"result": [{"a": 1}, {"a": 2}]}),
    ],
)
def test_what_the_text_says_already_is_not_repeated(texts, structured):
    assert with_structured_content(texts, structured) == "\n".join(texts)
