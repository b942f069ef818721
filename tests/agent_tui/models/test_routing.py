import pytest
from pydantic import ValidationError

from agent_tui.models.routing import CATEGORIES, DEFAULT_ROUTES, Route, classify


@pytest.mark.parametrize(
    ("text", "category"),
    [
        ("Where is the retry limit set?", "lookup"),
        ("Find out why the upload test is flaky and fix it", "edit"),
        ("How does authentication work in this codebase?", "research"),
        ("Is this code thread safe?", "analysis"),
        ("Create a tool to find and remove duplicate photos", "generation"),
        ("where is `fix and rewrite` printed?\n```\nwhy: create a new test\n```", "lookup"),
    ],
)
def test_requests_are_classified_by_their_prose(text, category):
    assert classify(text) == category


@pytest.mark.parametrize("text", ["", "直してください", "which " * 100, "a-" * 10**6], ids=range(4))
def test_what_is_unclear_or_long_goes_to_the_main_model(text):
    assert DEFAULT_ROUTES[classify(text)].model == "main"


def test_every_category_has_a_route():
    assert set(DEFAULT_ROUTES) == set(CATEGORIES)


@pytest.mark.parametrize(
    "fields", [{"mode": "auto"}, {"allow": ["shell"]}, {"effort": "huge"}, {"max_steps": 0}]
)
def test_a_route_takes_no_permissions_and_no_nonsense(fields):
    with pytest.raises(ValidationError):
        Route(**fields)
