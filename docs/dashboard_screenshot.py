"""Redraws docs/images/dashboard.png from the real service: `python -m docs.dashboard_screenshot`."""

import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

from agent_tui import demo
from agent_tui.models.protocol import ModelError
from agent_tui.models.scripted import call, say
from tests.support.browser import chromium, sign_in
from tests.support.service import bearer, serving

EARLIER = {
    "Move the settings to TOML": ModelError("quota", "The quota is spent."),
    "Explain how orders are priced": say(),
    "Add type hints to totals.py": say(),
    "Update the packaging metadata": call("ask_user", question="Which Python is the oldest to support?"),
}


def main(folder: Path) -> None:
    os.environ["AGENT_TUI_HOME"] = str(folder / "state")
    shop = demo.create_project(folder / "shop")
    model = demo.model(delay=0)
    model.replies.extendleft(reversed(EARLIER.values()))
    with (
        serving(SimpleNamespace(path=shop), model, settings={"mode": "ask"}) as service,
        chromium() as browser,
    ):
        service.key = service.key_for("operator")
        service.client.headers.update(bearer(service.key))
        for prompt, reply in EARLIER.items():
            service.wait(service.create(prompt), *["waiting"] * bool(getattr(reply, "calls", None)))
        run_id = service.create(demo.PROMPT)
        service.decide(run_id)
        page = browser.new_page(viewport={"width": 1280, "height": 700}, color_scheme="dark")
        sign_in(page, service, f"runs/{run_id}")
        page.get_by_role("heading", name="Make this change?").wait_for()
        page.wait_for_timeout(2500)  # for the buttons and the list
        page.screenshot(path=Path(__file__).parent / "images" / "dashboard.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch).resolve())
