"""Tell a cut-off file from a whole one.

FFmpeg reads most cut-off files without complaint, and comparing durations raises false alarms on trimmed files and
on sound that outlasts the picture. But containers are chains of blocks that state their own lengths, so these
checks follow the chain and see whether it runs past the end of the file.
"""

import io
import struct
from collections.abc import Callable
from typing import IO

from av.container import InputContainer

from ..limits import VideoError

_CUT_OFF = "the file is cut off: it ends before its container does"
_ASF_HEADER = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
_ASF_INDEX = bytes.fromhex("90080033b1e5cf1189f400a0c90349cb")
_MP4_FIRST_BOXES = (b"ftyp", b"styp", b"moov", b"mdat", b"free", b"wide", b"skip")
_MP4_ESSENTIAL_BOXES = (b"ftyp", b"moov", b"moof", b"mdat", b"meta", b"sidx")
_MATROSKA_SEGMENT = bytes.fromhex("18538067")


class _Bytes:
    """Random access to a file, where reading past the end raises EOFError."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        file.seek(0, io.SEEK_END)
        self.size = file.tell()

    def peek(self, position: int, count: int) -> bytes:
        self._file.seek(min(position, self.size))
        return self._file.read(count)

    def require(self, end: int) -> None:
        if end > self.size:
            raise EOFError

    def unpack(self, layout: str, position: int) -> tuple:
        length = struct.calcsize(layout)
        self.require(position + length)
        return struct.unpack(layout, self.peek(position, length))


def check_complete(file: IO[bytes]) -> None:
    """Raise VideoError if the structure of `file` shows that its end is missing."""
    data = _Bytes(file)
    walk = _choose_walk(data.peek(0, 1024))
    try:
        if walk:
            walk(data)
    except EOFError:
        raise VideoError(_CUT_OFF) from None


def check_index(container: InputContainer) -> None:
    """Raise VideoError if an MP4 lists samples past its end, as when the cut falls between two boxes."""
    if container.format.name.startswith("mov,"):
        for stream in (*container.streams.video, *container.streams.audio):
            entries = stream.index_entries
            if len(entries) and (last := entries[len(entries) - 1]).pos + last.size > (container.size or 0):
                raise VideoError(_CUT_OFF)


def _choose_walk(head: bytes) -> Callable[[_Bytes], None] | None:
    if head[4:8] in _MP4_FIRST_BOXES:
        return _walk_mp4
    if head.startswith(b"RIFF") and head[8:12] != b"WAVE":
        return _walk_riff
    signatures = {
        b"\x1a\x45\xdf\xa3": _walk_matroska,
        b"FLV\x01": _walk_flv,
        _ASF_HEADER: _walk_asf,
        b"OggS": _walk_ogg,
        b"\x00\x00\x01\xba": _walk_program_stream,
        b"\x06\x0e\x2b\x34": _walk_mxf,
        b"GIF8": _walk_gif,
        b"\x89PNG": _walk_png,
        b"\xff\xd8\xff": _walk_jpeg,
    }
    for signature, walk in signatures.items():
        if head.startswith(signature):
            return walk
    for packet_size, sync_offset in ((188, 0), (192, 4), (204, 0)):  # MPEG-TS, M2TS, and TS with parity bytes
        if head[sync_offset::packet_size][:4] == b"GGGG":
            return lambda data: data.require(data.size + -data.size % packet_size)
    return None


def _walk_mp4(data: _Bytes) -> None:
    position = 0
    kinds = []
    while position + 8 <= data.size:
        length, kind = data.unpack(">I4s", position)
        if length == 1:
            (length,) = data.unpack(">Q", position + 8)
        kinds.append(kind)
        if kind in _MP4_ESSENTIAL_BOXES:  # Phones append data that is not a box and has no real length.
            data.require(position + length)
        if kind == b"sidx":
            data.require(position + length + _indexed_length(data, position + 8))
        if length < 8:  # 0 means "to the end of the file"
            break
        position += length
    if kinds[-1] == b"moof" or (b"moof" in kinds and 0 < data.size - position < 8):
        raise EOFError
    if {b"moov", b"meta", b"moof"}.isdisjoint(kinds) and (b"ftyp" in kinds or b"mdat" in kinds):
        raise VideoError("the file is cut off or was never finished: it has no index (moov box)")


def _indexed_length(data: _Bytes, position: int) -> int:
    """The length of the fragments that a segment index lists after itself."""
    layout = ">20xQ2xH" if data.unpack("B", position)[0] else ">16xI2xH"  # by the version of the box
    gap, count = data.unpack(layout, position)
    references = data.unpack(">" + "I8x" * count, position + struct.calcsize(layout))
    return gap + sum(reference & 0x7FFFFFFF for reference in references)


def _walk_matroska(data: _Bytes) -> None:
    position = 0
    segment_end = None
    while position < (segment_end or data.size):
        (first,) = data.unpack("B", position)
        id_length = 9 - first.bit_length()
        if id_length > 4:
            if segment_end and not data.peek(position, 64).strip(b"\0"):  # space reserved by a download that stopped
                raise EOFError
            return
        size_length = 9 - data.unpack("B", position + id_length)[0].bit_length()
        element, coded_size = data.unpack(f"{id_length}s{size_length}s", position)
        unknown_size = (1 << 7 * size_length) - 1
        size = int.from_bytes(coded_size) & unknown_size
        position += id_length + size_length
        if size == unknown_size:  # A live recording: go on with the element's children.
            continue
        data.require(position + size)
        if element == _MATROSKA_SEGMENT:
            segment_end = position + size
        else:
            position += size


def _walk_riff(data: _Bytes) -> None:
    position = 0
    streamed = False
    while position < data.size and (streamed or data.peek(position, 4) == b"RIFF"):  # A large AVI is several RIFFs.
        kind, length = data.unpack("<4sI", position)
        # Streaming writers never fill in the length, and some cameras count the header in it: check the children.
        if kind in (b"RIFF", b"LIST") and length in (0, 0xFFFFFFFF, data.size):
            streamed = True
            position += 12
        else:
            data.require(position + 8 + length)
            position += 8 + length + length % 2


def _walk_flv(data: _Bytes) -> None:
    position = data.unpack(">I", 5)[0] + 4
    while position < data.size:
        (word,) = data.unpack(">I", position)
        if (word >> 24) & 0x1F not in (8, 9, 18):  # audio, video, script
            break
        position += 11 + (word & 0xFFFFFF)
        data.require(position)
        position += 4
    key = b"\x00\x08filesize\x00"
    if (found := data.peek(0, 4096).find(key)) >= 0:
        # Tools that rewrite the metadata can leave this figure a little off.
        data.require(data.unpack(">d", found + len(key))[0] * 0.99)


def _walk_asf(data: _Bytes) -> None:
    (header_length,) = data.unpack("<Q", 16)
    (media_length,) = data.unpack("<Q", header_length + 16)
    index_position = header_length + media_length
    data.require(index_position)
    if data.peek(index_position, 16) == _ASF_INDEX:
        data.require(index_position + data.unpack("<Q", index_position + 16)[0])


def _walk_ogg(data: _Bytes) -> None:
    position = 0
    ended = False
    while data.peek(position, 4) == b"OggS":
        flags, num_segments = data.unpack("5xB20xB", position)
        position += 27 + num_segments + sum(data.unpack(f"{num_segments}B", position + 27))
        data.require(position)
        ended = bool(flags & 4)
    if not ended and data.size - position < 4:
        raise EOFError


def _walk_program_stream(data: _Bytes) -> None:
    position = 0
    while data.peek(position, 3) == b"\x00\x00\x01":
        (code,) = data.unpack("B", position + 3)
        if code == 0xBA:  # a pack header, of MPEG-2 or of MPEG-1
            is_mpeg2 = data.unpack("B", position + 4)[0] >> 6 == 1
            position += 14 + (data.unpack("B", position + 13)[0] & 7) if is_mpeg2 else 12
        elif code > 0xBA:
            position += 6 + data.unpack(">H", position + 4)[0]
        else:
            return
        data.require(position)
    if data.peek(position, 3) in (b"\x00", b"\x00\x00"):  # the beginning of a start code
        raise EOFError


def _walk_mxf(data: _Bytes) -> None:
    position = 0
    while data.peek(position, 4) == b"\x06\x0e\x2b\x34":
        (length,) = data.unpack("B", position + 16)
        position += 17
        if length & 0x80:  # the count of the bytes that hold the length
            (coded_length,) = data.unpack(f"{length & 0x7F}s", position)
            length = len(coded_length) + int.from_bytes(coded_length)
        position += length
        data.require(position)


def _walk_gif(data: _Bytes) -> None:
    def palette_length(flags_position: int) -> int:
        (flags,) = data.unpack("B", flags_position)
        return 3 * (2 << (flags & 7)) if flags & 0x80 else 0

    position = 13 + palette_length(10)
    while (kind := data.unpack("c", position)[0]) in (b"!", b","):  # an extension or an image, until the trailer
        position += 2 if kind == b"!" else 11 + palette_length(position + 9)
        while length := data.unpack("B", position)[0]:
            position += 1 + length
        position += 1


def _walk_png(data: _Bytes) -> None:
    position, kind = 8, b""
    while kind != b"IEND":
        length, kind = data.unpack(">I4s", position)
        position += 12 + length


def _walk_jpeg(data: _Bytes) -> None:
    # Pillow notices too, unless some library in the process has set its global LOAD_TRUNCATED_IMAGES.
    position = 2
    while (marker := data.unpack(">H", position)[0]) != 0xFFDA:  # Skipping to the scan passes over the thumbnail.
        if not 0xFFC0 <= marker < 0xFFFF:
            return
        position += 2 + data.unpack(">H", position + 2)[0]
    while b"\xff\xd9" not in data.peek(position, 65537):
        position += 65536
        data.require(position)
