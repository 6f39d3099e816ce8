"""Letting go of the memory of weights that are mapped from a file, once the fast path has its own copy of them."""

import ctypes
import mmap
import re
from collections.abc import Iterable
from pathlib import Path

from torch import Tensor

# A private mapping of a file in which no page has been written to, or has since gone to swap.
_UNCHANGED_FILE = re.compile(
    r"^(\w+)-(\w+) r.-p \w+ \S+ [1-9]\d* +/.*\n(?:[A-Z].*\n)*?Anonymous: +0 kB\n(?:[A-Z].*\n)*?Swap: +0 kB$", re.M
)


class MappedWeights:
    """The memory that holds exact copies of files, on Linux. Use it at once: a later write would be lost."""

    def __init__(self) -> None:
        try:
            report = Path("/proc/self/smaps").read_text(errors="replace")
        except OSError:
            report = ""
        self._ranges = [(int(start, 16), int(end, 16)) for start, end in _UNCHANGED_FILE.findall(report)]

    def release(self, weights: Iterable[Tensor]) -> None:
        """Unmap the pages of those frozen weights that are such copies. Their next use reads them back.

        Freed memory goes back too, as glibc would keep all that lies between the layers made so far.
        """
        if not self._ranges:
            return
        libc = ctypes.CDLL(None)
        if hasattr(libc, "malloc_trim"):
            libc.malloc_trim(ctypes.c_size_t(0))
        for weight in weights:
            start = -(-weight.data_ptr() // mmap.PAGESIZE) * mmap.PAGESIZE
            end = (weight.data_ptr() + weight.nbytes) // mmap.PAGESIZE * mmap.PAGESIZE
            if not weight.requires_grad and any(low <= start < end <= high for low, high in self._ranges):
                libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
