"""Tells the sampler where this interpreter keeps its frames, so that it can read them itself."""

from __future__ import annotations

import ctypes
import sys

TYPE_CHECKING = False  # every rank pays for importing `typing`
if TYPE_CHECKING:
    from typing import Any

# Offsets of a thread's first frame, of that frame within the structure that holds it, and of a
# frame's code and caller. They are those of 64-bit CPython 3.9 and 3.10, 3.11, 3.12, and 3.13 on.
LAYOUTS = ((24, -1, 32, 24), (56, 8, 32, 48), (56, 0, 0, 8), (72, -1, 0, 8))
MOST_FRAMES = 192


def show_frames(library: ctypes.PyDLL) -> bool:
    """A layout is used only if it leads to the frames that Python itself reports."""
    code = show_frames.__code__
    name = getattr(code, "co_qualname", code.co_name)
    size = type(code).__basicsize__
    words = list((ctypes.c_uint64 * (size // 8)).from_address(id(code)))
    numbers = list((ctypes.c_int32 * (size // 4)).from_address(id(code)))
    try:
        addresses = [
            ctypes.cast(getattr(ctypes.pythonapi, function), ctypes.c_void_p).value
            for function in ("PyGILState_GetThisThreadState", "_PyEval_EvalFrameDefault")
        ]
        last_name = len(words) - 1 - words[::-1].index(id(name))  # the plain name may be the same
        in_code = 8 * last_name, 8 * words.index(id(code.co_filename))
        line = 4 * numbers.index(code.co_firstlineno)
    except (AttributeError, ValueError):
        return False
    headers = (
        str.__sizeof__("ab" + name) - len(name) - 3,
        str.__sizeof__("é" + name) - len(name) - 2,
    )
    found = (ctypes.c_uint64 * MOST_FRAMES)()
    for offsets in LAYOUTS:
        layout: Any = (*addresses, id(type(code)), *offsets, *in_code, line, *headers)
        count = library.perfkit_sample_python((ctypes.c_int64 * len(layout))(*layout), found)
        if count > 1 and found[:2] == [id(code), id(sys._getframe(1).f_code)]:
            return True
    library.perfkit_sample_python(None, found)
    return False
