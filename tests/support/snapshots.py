"""Plain-text snapshots of the screen. `UPDATE_SNAPSHOTS=1 pytest ...` rewrites them."""

import os
import re
from pathlib import Path

from agent_tui.ui.screens.dialog import Dialog

_SPINNER = re.compile("[\u2800-\u28ff]")
_DURATION = re.compile(r" +\d+(\.\d)? m?s\b")


def screen_text(app):
    strips = app.screen._compositor.render_strips()
    return "\n".join(strip.text.rstrip() for strip in strips) + "\n"


def _front_text(app):
    """Of a dialog, only its box: whether Textual has the screen behind it in these strips varies."""
    if not isinstance(app.screen, Dialog):
        return screen_text(app)
    box = app.screen.box.region
    strips = app.screen._compositor.render_strips()[box.y : box.bottom]
    return "".join(f"{strip.crop(box.x, box.right).text}\n" for strip in strips)


def assert_snapshot(app, test_file, name):
    """Compares the screen with snapshots/NAME.txt beside the test. Spinners and durations are masked."""
    text = _DURATION.sub(lambda match: "TIME".rjust(len(match[0])), _SPINNER.sub("*", _front_text(app)))
    path = Path(test_file).parent / "snapshots" / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
    assert path.exists(), f"{path} is missing; run the test with UPDATE_SNAPSHOTS=1"
    assert text == path.read_text(encoding="utf-8"), f"the screen differs from {path}:\n{text}"
