"""Turns the garbage collector off during start-up, which allocates much and frees little."""

import gc


def pause() -> None:
    gc.disable()


def resume() -> None:
    """Turns it on again, and exempts what start-up allocated. Does nothing unless it was paused."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
