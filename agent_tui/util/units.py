"""Short forms of costs, counts and durations, for display."""


def format_cost(usd: float | None, estimated: bool = False) -> str:
    if usd is None:
        return "cost unknown"
    digits = 2 if usd == 0 or usd >= 0.1 else 3 if usd >= 0.001 else 4
    return f"{'~' if estimated else ''}${usd:,.{digits}f}"


def format_tokens(count: int) -> str:
    if count < 1000:
        return str(count)
    value, unit = (count / 1000, "k") if count < 999_500 else (count / 1_000_000, "M")
    return f"{value:.{1 if value < 9.95 else 0}f}{unit}"


def format_seconds(seconds: float) -> str:
    if seconds < 0.1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.5:
        return f"{seconds:.{1 if seconds < 9.95 else 0}f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02}m"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def uncovered_line(note: str) -> str:
    """Words, for the user, a step's note about a change that checkpoints do not cover."""
    path, is_new_secret, _ = note.partition(" was created but is not covered: it holds secrets")
    if is_new_secret:
        return f"Created the secret file {path}, which undo removes"
    return f"Cannot be undone: {note}"
