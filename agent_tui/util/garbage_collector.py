"""Keeps the garbage collector out of start-up, whose many objects all stay for good."""

import gc


def pause() -> None:
    gc.disable()


def resume() -> None:
    """Does nothing in a process that never let it rest."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
