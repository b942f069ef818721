"""Turns the garbage collector off during start-up, which allocates much and frees little."""

import gc

_ALLOCATIONS = 10_000  # between collections; at the default of 700, a scan of the workspace causes hundreds


def pause() -> None:
    gc.disable()


def resume() -> None:
    """Turns the collector on again, exempting what start-up allocated. Does nothing unless it was paused."""
    if not gc.isenabled():
        gc.freeze()
        gc.set_threshold(_ALLOCATIONS)
        gc.enable()
