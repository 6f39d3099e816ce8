"""Tell a cut-off file from a whole one, and from a recording that merely stopped.

A file is cut off only if its own index or header promises more than it holds, or if it is an image without its end.
FFmpeg reads most such files without complaint, and comparing durations raises false alarms on trimmed files and on
sound that outlasts the picture, so these checks read the stated lengths.
"""

import io
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from av.container import InputContainer

from ..limits import VideoError

JPEG_START = b"\xff\xd8\xff"
_CUT_OFF = "the file is cut off: it ends before its container does"
_ASF_HEADER = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
_MP4_FIRST_BOXES = (b"ftyp", b"styp", b"moov", b"mdat", b"free", b"wide", b"skip")
# A download that reserves its space leaves zeros where it stopped. Fewer than this share may be one damaged frame.
_BLANK_SHARE = 0.05
CHUNK_BYTES = 65536


class Box(NamedTuple):
    """An MP4 box, by the positions of its header, its content and its end."""

    kind: bytes
    start: int
    content: int
    end: int


class FileBytes:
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

    def is_blank(self, start: int, end: int) -> bool:
        chunks = (self.peek(at, min(CHUNK_BYTES, end - at)) for at in range(start, end, CHUNK_BYTES))
        return start < end and not any(chunk.lstrip(b"\0") for chunk in chunks)


def check_complete(file: IO[bytes]) -> None:
    """Raise VideoError if the header of `file` shows that its end is missing."""
    data = FileBytes(file)
    head = data.peek(0, 16)
    checks: dict[bytes, Callable[[FileBytes], object]] = {
        b"\x1a\x45\xdf\xa3": _check_matroska,
        b"RIFF": _check_riff,
        b"FLV\x01": _check_flv,
        _ASF_HEADER: _check_asf,
        b"\x06\x0e\x2b\x34": _check_mxf,
        b"GIF8": _check_gif,
        b"\x89PNG": _check_png,
        JPEG_START: _jpeg_end,
    }
    check = next((check for signature, check in checks.items() if head.startswith(signature)), _check_mp4)
    try:
        check(data)
    except EOFError:
        raise VideoError(_CUT_OFF) from None


def check_index(container: InputContainer, file: IO[bytes]) -> None:
    """Raise VideoError if the index of an MP4 lists samples that lie past its end, or were never written."""
    if not container.format.name.startswith("mov,") or is_fragmented(data := FileBytes(file)):
        return
    for stream in (*container.streams.video, *container.streams.audio):
        entries = stream.index_entries
        count = len(entries)
        if count and entries[count - 1].pos + entries[count - 1].size > data.size:
            raise VideoError(_CUT_OFF)
        tail = max(int(count * _BLANK_SHARE), 2)
        is_compressed = stream.type == "video" and stream.codec_context and stream.name != "rawvideo"
        if is_compressed and count > tail and data.is_blank(entries[count - tail].pos, data.size):
            raise VideoError(_CUT_OFF)


def after_first_jpeg(file: IO[bytes], count: int) -> bytes:
    """Up to `count` bytes that follow the image in a whole JPEG file."""
    data = FileBytes(file)
    return data.peek(_jpeg_end(data), count)


def mp4_boxes(data: FileBytes, parent: Box | None = None) -> Iterator[Box]:
    """The boxes of an MP4, or of one of its boxes. Another kind of file has none."""
    if not parent and data.peek(4, 4) not in _MP4_FIRST_BOXES:
        return
    start, end = (parent.content, parent.end) if parent else (0, data.size)
    with suppress(EOFError):
        while start < end:
            length, kind = data.unpack(">I4s", start)
            content = start + (16 if length == 1 else 8)
            if length == 1:
                (length,) = data.unpack(">Q", start + 8)
            box = Box(kind, start, content, start + length if length >= 8 else end)  # 0 means "to the end".
            yield box
            start = box.end


def is_fragmented(data: FileBytes) -> bool:
    """Whether a file is an MP4 whose samples are listed fragment by fragment."""
    index = next((box for box in mp4_boxes(data) if box.kind == b"moov"), None)
    return index is not None and any(box.kind == b"mvex" for box in mp4_boxes(data, index))


def _check_mp4(data: FileBytes) -> None:
    first_of_kind = {box.kind: box for box in reversed(list(mp4_boxes(data)))}
    # Only the essential boxes count, because phones append data that is not a box and has no real length.
    for kind in (b"moov", b"meta") if is_fragmented(data) else (b"ftyp", b"moov", b"meta", b"mdat"):
        if kind in first_of_kind:
            data.require(first_of_kind[kind].end)
    if (index := first_of_kind.get(b"sidx")) and index.end <= data.size:
        layout = ">20xQ2xH" if data.unpack("B", index.content)[0] else ">16xI2xH"  # by the version of the box
        gap, count = data.unpack(layout, index.content)
        if count > 1:  # A recorder indexes each fragment as it comes. An index of several was written afterwards.
            lengths = data.unpack(">" + "I8x" * count, index.content + struct.calcsize(layout))
            data.require(index.end + gap + sum(length & 0x7FFFFFFF for length in lengths))
    if {b"moov", b"meta", b"moof"}.isdisjoint(first_of_kind) and not {b"ftyp", b"mdat"}.isdisjoint(first_of_kind):
        raise VideoError("the file is cut off or was never finished: it has no index (moov box)")


def _check_matroska(data: FileBytes) -> None:
    end = 0
    for _ in ("header", "segment"):  # Each is a name of four bytes, a size of one to eight, and the content.
        size_length = 9 - data.unpack("B", end + 4)[0].bit_length()
        unknown_size = (1 << 7 * size_length) - 1
        size = int.from_bytes(data.unpack(f"{size_length}s", end + 4)[0]) & unknown_size
        if size == unknown_size:  # a live recording
            return
        end += 4 + size_length + size
    data.require(end)
    if data.is_blank(end - int(size * _BLANK_SHARE), end):
        raise EOFError


def _check_riff(data: FileBytes) -> None:
    position = 0
    while data.peek(position, 4) == b"RIFF":  # A large AVI is several of them.
        length, kind = data.unpack("<I4s", position + 4)
        # A recorder fills in the length only when it finishes, and some cameras count the header in it.
        if kind == b"WAVE" or length in (0, 0xFFFFFFFF, data.size):
            return
        data.require(position + 8 + length)
        position += 8 + length + length % 2


def _check_flv(data: FileBytes) -> None:
    key = b"\x00\x08filesize\x00"
    if (found := data.peek(0, 4096).find(key)) >= 0:
        # Tools that rewrite the metadata can leave this figure a little off.
        data.require(data.unpack(">d", found + len(key))[0] * 0.99)


def _check_asf(data: FileBytes) -> None:
    (header_length,) = data.unpack("<Q", 16)
    data.require(header_length + data.unpack("<Q", header_length + 16)[0])


def _check_mxf(data: FileBytes) -> None:
    (length,) = data.unpack("B", 16)
    header = 17 + (length & 0x7F if length & 0x80 else 0)
    data.require(data.unpack(">Q", header + 24)[0])  # The footer's position is 0 until the recorder finishes.


def _check_gif(data: FileBytes) -> None:
    def palette_length(flags_position: int) -> int:
        (flags,) = data.unpack("B", flags_position)
        return 3 * (2 << (flags & 7)) if flags & 0x80 else 0

    position = 13 + palette_length(10)
    while (kind := data.unpack("c", position)[0]) in (b"!", b","):  # an extension or an image, until the trailer
        position += 2 if kind == b"!" else 11 + palette_length(position + 9)
        while length := data.unpack("B", position)[0]:
            position += 1 + length
        position += 1


def _check_png(data: FileBytes) -> None:
    position, kind = 8, b""
    while kind != b"IEND":
        length, kind = data.unpack(">I4s", position)
        position += 12 + length


def _jpeg_end(data: FileBytes) -> int:
    # Pillow notices a cut too, unless some library in the process has set its global LOAD_TRUNCATED_IMAGES.
    position = 2
    while (marker := data.unpack(">H", position)[0]) != 0xFFDA:  # Skipping to the scan passes over the thumbnail.
        if not 0xFFC0 <= marker < 0xFFFF:
            break
        position += 2 + data.unpack(">H", position + 2)[0]
    while (found := data.peek(position, CHUNK_BYTES + 1).find(b"\xff\xd9")) < 0:
        position += CHUNK_BYTES
        data.require(position)
    return position + found + 2
