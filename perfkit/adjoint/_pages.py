"""Huge pages for XLA's buffers. NumPy asks Linux for them, and XLA does not.

Ranks on one host read each other's large messages through the kernel, page by page.
"""

import ctypes
import sys

from perfkit.adjoint._primitive import Array

HUGE_PAGE = 2**21
MADV_COLLAPSE = 25  # from Linux 6.1


def use_huge_pages(array: Array) -> None:
    """Move a contiguous array to huge pages, at the same address. It is harmless if that fails."""
    if sys.platform == "linux":
        start, madvise = array.ctypes.data, ctypes.CDLL(None).madvise
        for page in range(start - start % HUGE_PAGE, start + array.nbytes, HUGE_PAGE):
            madvise(ctypes.c_void_p(page), ctypes.c_size_t(HUGE_PAGE), MADV_COLLAPSE)
