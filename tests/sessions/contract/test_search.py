from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent_tui_sessions.search import latest_messages, search
from tests.support.logs import turn, write_log


def found(store, text, project=None):
    return [hit.session.title for hit in search(store, text, store.sessions(project))]


def test_every_term_must_occur_somewhere_in_the_session(store):
    write_log(store, turn("Fix rounding", output="FAILED test_totals.py::test_tax", answer="Café done."))
    write_log(store, turn("Fix login", output="tax rounding passed"))
    assert found(store, "rounding tax") == ["Fix login", "Fix rounding"]
    assert found(store, '"tax rounding"') == ["Fix login"]
    assert found(store, "test_totals.py:: CAFE round") == ["Fix rounding"]
    assert found(store, "login failed") == found(store, "*") == found(store, "fix", "other project") == []
    assert search(store, "totals")[0].snippet == "make FAILED test_totals.py::test_tax"


def test_a_long_text_is_shown_around_its_match(store):
    write_log(store, turn("Hello", output="before " * 50 + "数据库 needle " + "after " * 50))
    (hit,) = search(store, "needle 数据")
    assert hit.snippet.startswith("…before") and "needle after" in hit.snippet and len(hit.snippet) < 150


def test_a_new_title_is_found(store):
    store.rename(write_log(store, turn("Hello")).id, "Quarterly report")
    assert [hit.snippet for hit in search(store, "quarter")] == ["Quarterly report"]


def test_any_input_is_taken_as_words(store):
    write_log(store, turn("alpha"))
    assert found(store, "alpha OR beta") == []

    @settings(suppress_health_check=[HealthCheck.too_slow])
    @given(
        st.lists(st.sampled_from(['"', "a.b-c(", "NEAR(", " ", "*", "^", "text:", "\0", "\udc80", "'", "z"]))
    )
    def check(parts):
        assert found(store, "".join(["alpha ", *parts])) in ([], ["alpha"])

    check()


def test_the_latest_messages_are_those_with_text(store):
    info = write_log(store, turn("Hello"))
    assert [event.text for event in latest_messages(store, info.id, 2)] == ["Hello", "Done."]
    assert [event.text for event in latest_messages(store, info.id, 1)] == ["Done."]
