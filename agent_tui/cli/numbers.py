"""The type of a flag that counts something."""

import argparse
from collections.abc import Callable

_MOST = 999_999_999


def whole_number(least: int = 0, most: int = _MOST) -> Callable[[str], int]:
    def read(text: str) -> int:
        is_number = text.isascii() and text.isdigit() and len(text) <= len(str(_MOST))
        if not is_number or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most:,}")
        return int(text)

    return read
