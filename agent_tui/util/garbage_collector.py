"""Turns the garbage collector off during start-up, which allocates much and frees little."""

import gc


def pause() -> None:
    gc.disable()


def resume() -> None:
    """Turns the collector on again, exempting what start-up allocated. Does nothing unless it was paused."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
