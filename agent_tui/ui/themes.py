"""The colour themes, and the Rich styles derived from each."""

from dataclasses import dataclass
from functools import cache

from rich.style import Style
from textual.color import Color
from textual.theme import BUILTIN_THEMES, Theme


def _variables(accent: str, muted: str, line: str, background: str, selected: str) -> dict[str, str]:
    return {
        "text-muted": muted,
        "border": accent,
        "border-blurred": line,
        "block-cursor-background": selected,
        "block-cursor-blurred-background": selected,
        "block-cursor-text-style": "bold",
        "input-selection-background": f"{accent} 35%",
        "screen-selection-background": f"{accent} 35%",
        "scrollbar": line,
        "scrollbar-hover": muted,
        "scrollbar-active": accent,
        "scrollbar-background": background,
        "scrollbar-background-hover": background,
        "scrollbar-background-active": background,
    }


DARK = Theme(
    name="dark",
    primary="#82aaf5",
    secondary="#6fc3c9",
    accent="#c4a2f0",
    success="#8fc98b",
    warning="#e6b970",
    error="#ef8585",
    foreground="#d9dce3",
    background="#16181d",
    surface="#1e2128",
    panel="#282c35",
    variables=_variables("#82aaf5", "#8b92a1", "#3a3f4b", "#16181d", "#2c3850")
    | {"block-cursor-foreground": "#eef0f5"},
)
LIGHT = Theme(
    name="light",
    primary="#2b5fc4",
    secondary="#11737c",
    accent="#7d43bd",
    success="#26733a",
    warning="#955f00",
    error="#bf3434",
    foreground="#24272e",
    background="#fbfaf7",
    surface="#f1efea",
    panel="#e6e3dc",
    dark=False,
    variables=_variables("#2b5fc4", "#666c78", "#cfccc4", "#fbfaf7", "#d9e3f7")
    | {"block-cursor-foreground": "#15171c"},
)
# The terminal's own colours. NO_COLOR uses it too, so what is chosen or selected is shown in reverse.
TERMINAL = Theme(
    name="terminal",
    ansi=True,
    primary="ansi_blue",
    secondary="ansi_cyan",
    accent="ansi_magenta",
    success="ansi_green",
    warning="ansi_yellow",
    error="ansi_red",
    foreground="ansi_default",
    background="ansi_default",
    surface="ansi_default",
    panel="ansi_default",
    boost="ansi_default",
    variables=BUILTIN_THEMES["ansi-dark"].variables
    | {
        "border": "ansi_blue",
        "border-blurred": "ansi_bright_black",
        "block-cursor-foreground": "ansi_default",
        "block-cursor-background": "ansi_default",
        "block-cursor-text-style": "reverse",
        "block-cursor-blurred-text-style": "reverse",
        "input-cursor-foreground": "ansi_default",
        "input-cursor-background": "ansi_default",
        "input-cursor-text-style": "reverse",
    },
)
THEMES: dict[str, Theme] = {theme.name: theme for theme in (DARK, LIGHT, TERMINAL)} | {
    name: theme for name, theme in BUILTIN_THEMES.items() if not name.startswith(("textual-", "ansi-"))
}


@dataclass(frozen=True, eq=False)
class Palette:
    """Rich styles for text that is drawn rather than styled by CSS."""

    muted: Style
    faint: Style  # rules and gutters
    primary: Style
    secondary: Style
    accent: Style
    success: Style
    warning: Style
    error: Style
    # Backgrounds.
    surface: Style
    cursor: Style
    added: Style
    removed: Style
    added_words: Style
    removed_words: Style


@cache
def palette_of(theme_name: str) -> Palette:
    theme = THEMES.get(theme_name, DARK)
    if theme.ansi:
        return _terminal_palette()
    variables = theme.to_color_system().generate()
    background = Color.parse(variables["background"])

    def colour(name: str, strength: float = 1.0) -> Style:
        return Style(color=background.blend(Color.parse(variables[name]), strength, 1.0).rich_color)

    def tint(name: str, strength: float) -> Style:
        return Style(bgcolor=colour(name, strength).color)

    return Palette(
        muted=colour("foreground", 0.62 if theme.dark else 0.68),
        faint=colour("foreground", 0.3),
        primary=colour("primary"),
        secondary=colour("secondary"),
        accent=colour("accent"),
        success=colour("success"),
        warning=colour("warning"),
        error=colour("error"),
        surface=tint("foreground", 0.06),
        cursor=tint("primary", 0.22),
        added=tint("success", 0.12),
        removed=tint("error", 0.12),
        added_words=tint("success", 0.3),
        removed_words=tint("error", 0.3),
    )


def _terminal_palette() -> Palette:
    return Palette(
        muted=Style(dim=True),
        faint=Style(dim=True),
        primary=Style(color="blue"),
        secondary=Style(color="cyan"),
        accent=Style(color="magenta"),
        success=Style(color="green"),
        warning=Style(color="yellow"),
        error=Style(color="red"),
        surface=Style(),
        cursor=Style(reverse=True),
        added=Style(color="green"),
        removed=Style(color="red"),
        added_words=Style(bold=True),
        removed_words=Style(bold=True),
    )
