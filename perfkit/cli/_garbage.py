"""Keeps Python's garbage collector out of a short command's way."""

import atexit
import gc

import click


def pause_collection() -> None:
    """Its searches, during imports, among many runs and again at exit, take a fifth of the time."""
    gc.disable()
    click.get_current_context().call_on_close(_resume)
    atexit.register(gc.freeze)


def _resume() -> None:
    gc.freeze()
    gc.unfreeze()  # all is now in the oldest generation, which is seldom searched
    gc.enable()
