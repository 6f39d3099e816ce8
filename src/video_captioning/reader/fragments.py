"""Hide the damaged and unfinished fragments of an MP4, at which FFmpeg would stop or refuse the whole file."""

import struct
from typing import IO, NamedTuple

from .truncation import CHUNK_BYTES, Box, FileBytes, is_fragmented, mp4_boxes

_FRAGMENT_HEADERS = (b"moof", b"sidx", b"mfra")
_PADDING = struct.Struct(">I4sQ")  # the header of a box that readers skip, with a 64-bit length
# The flags by which a run of samples says that it has a field: for the run itself, and for each sample.
_RUN_FIELDS, _SAMPLE_FIELDS = 0x005, 0xF00
_HAS_DURATIONS, _HAS_SIZES = 0x100, 0x200
_MAX_SAMPLE_BYTES = 2**28  # the largest frame that the reader takes, uncompressed


class Mending(NamedTuple):
    """How to read a file: up to `size`, and with other bytes at the positions in `patches`."""

    size: int
    patches: dict[int, bytes]


def mend_fragments(file: IO[bytes]) -> Mending:
    """What turns each damaged stretch of a fragmented MP4 into padding. Any other file is read as it is."""
    data = FileBytes(file)
    patches: dict[int, bytes] = {}
    if not is_fragmented(data):
        return Mending(data.size, patches)
    start = next(box.end for box in mp4_boxes(data) if box.kind == b"moov")
    while broken := next((box for box in mp4_boxes(data, _rest(data, start)) if not _is_whole(data, box)), None):
        if not (fragment := _next_fragment(data, broken.start + _PADDING.size)):
            return Mending(broken.start if broken.kind in _FRAGMENT_HEADERS else data.size, patches)
        start = fragment.start
        patches[broken.start] = _PADDING.pack(1, b"free", start - broken.start)
    return Mending(data.size, patches)


def _rest(data: FileBytes, start: int) -> Box:
    return Box(b"", start, start, data.size)


def _next_fragment(data: FileBytes, start: int) -> Box | None:
    """The first whole fragment header from a position on."""
    while chunk := data.peek(start + 4, CHUNK_BYTES + 3):  # A box's kind follows four bytes of length.
        found = chunk.find(b"moof")
        box = next(mp4_boxes(data, _rest(data, start + found)), None) if found >= 0 else None
        if box and _is_whole(data, box):
            return box
        start += found + 1 if found >= 0 else CHUNK_BYTES
    return None


def _is_whole(data: FileBytes, box: Box) -> bool:
    """Whether a box has a name, ends within the file and, if it lists samples, could be true."""
    if box.end > data.size or not box.kind.replace(b" ", b"").isalnum():
        return False
    if box.kind == b"trun":
        return _has_possible_samples(data, box)
    if box.kind not in (b"moof", b"traf"):
        return True
    end = box.content
    for child in mp4_boxes(data, box):
        if child.kind == b"moof" or child.kind == box.kind or not _is_whole(data, child):
            return False
        end = child.end
    return box.content < end == box.end


def _has_possible_samples(data: FileBytes, run: Box) -> bool:
    if run.content + 8 > run.end:
        return False
    flags, count = data.unpack(">II", run.content)
    start, width = run.content + 8 + 4 * (flags & _RUN_FIELDS).bit_count(), (flags & _SAMPLE_FIELDS).bit_count()
    if start + 4 * width * count > run.end:
        return False
    sizes = (
        data.unpack(f">{width * count}I", start)[bool(flags & _HAS_DURATIONS) :: width] if flags & _HAS_SIZES else ()
    )
    return all(0 < size < _MAX_SAMPLE_BYTES for size in sizes)
