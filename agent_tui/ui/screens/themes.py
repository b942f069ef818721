"""The theme picker."""

from collections.abc import Sequence

from .content import diff
from .picker import Item
from .question import Question

_SAMPLE = """\
@@ -7,2 +7,2 @@
 def total(net: float, rate: float = 1.2):  # with tax
-    return round(net, 2) * rate
+    return round(net * rate, 2)
"""


class ThemePicker(Question[str]):
    """The theme under the cursor is tried on at once. The caller puts the old one back."""

    def __init__(self, names: Sequence[str], current: str) -> None:
        items = [Item(name, name, lead=[("✓ " if name == current else "  ", "success")]) for name in names]
        sample = diff(f"--- a/totals.py\n+++ b/totals.py\n{_SAMPLE}")
        super().__init__("Theme", sample, items, index=names.index(current))

    def on_listing_highlighted(self) -> None:
        if self.is_active and (item := self.listing.current):
            self.app.theme = item.value
