"""The theme picker and the model picker."""

from collections.abc import Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType

from agent_tui.models.catalog import ModelInfo
from agent_tui.util.units import format_tokens

from .content import Span, diff
from .picker import Item, Picker
from .question import Question

_SAMPLE = """\
@@ -7,2 +7,2 @@
 def total(net: float, rate: float = 1.2):  # with tax
-    return round(net, 2) * rate
+    return round(net * rate, 2)
"""


class ThemePicker(Question[str]):
    """Applies the theme under the cursor as a preview. The caller restores the old one."""

    def __init__(self, names: Sequence[str], current: str) -> None:
        items = [Item(name, name, lead=[("✓ " if name == current else "  ", "success")]) for name in names]
        sample = diff(f"--- a/totals.py\n+++ b/totals.py\n{_SAMPLE}")
        super().__init__("Theme", sample, items, index=names.index(current))

    def on_listing_highlighted(self) -> None:
        if self.is_active and (item := self.listing.current):
            self.app.theme = item.value


class ModelPicker(Picker[str]):
    """Picks a model. Any typed name can be chosen too, since no list has every model."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+s", "make_default")]

    def __init__(self, ready: Sequence[ModelInfo], keyless: Sequence[ModelInfo], current: str) -> None:
        def lead(name: str) -> list[Span]:
            return [("✓ " if name == current else "  ", "success")]

        items = [Item(it.name, it.name, fact=_figures(it), lead=lead(it.name)) for it in ready]
        items.insert(1, Item("auto", "auto", "picks a model for each request", lead=lead("auto")))
        items += [Item(it.name, it.name, fact=_figures(it, "no key"), lead=lead(it.name)) for it in keyless]
        index = next((index for index, item in enumerate(items) if item.value == current), 0)
        super().__init__(
            "Model", items, index=index, verb="use", placeholder="Search, or type any model's name"
        )
        self.box.border_subtitle = "context window · USD for a million tokens in and out"
        self.as_default = False

    def find(self, query: str) -> Sequence[Item[str]]:
        found = sorted(
            super().find(query), key=lambda item: query not in (item.value, item.value.split("/")[-1])
        )
        if query and " " not in query and all(item.value != query for item in found):
            # A full name must not turn into a longer one that happens to contain it.
            place = 0 if "/" in query and not query.endswith("/") else len(found)
            found.insert(place, Item(query, query, "use this name", lead=["  "]))
        return found

    def hints(self) -> list[tuple[str, str]]:
        *others, close = super().hints()
        return [*others, ("ctrl+s", "use and make default"), close]

    def action_make_default(self) -> None:
        self.as_default = self.listing.current is not None
        self.action_choose()


def _figures(info: ModelInfo, remark: str = "") -> list[Span]:
    window = format_tokens(info.context_window) if info.context_window else ""
    if info.price is None:
        price = "price unknown"
    elif info.price.input == info.price.output == 0:
        price = "free"
    else:
        price = f"{f'${info.price.input:.2f}':>7} {f'${info.price.output:.2f}':>7}"
    return [(f"{remark}{window:>6} ", "muted"), (f"{price:>15}", "muted" if remark else "")]
