"""Turn a path, URL, bytes, file object or `datasets` value into a seekable file, and name it for messages."""

import errno
import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from urllib.parse import urlsplit

from ..limits import VideoError, check_download_size
from .download import download

_BYTES_TYPES = (bytes, bytearray, memoryview)
_URL = re.compile(r"\s*[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_MALFORMED_URL = "<malformed URL>"
_SPOOL_MEMORY_BYTES = 32 * 1024**2
_COPY_BYTES = 1024**2


def is_encoded(video: object) -> bool:
    """Whether `video` stands for a file, as opposed to pixels in memory."""
    return isinstance(_unwrap(video), (str, os.PathLike, Mapping, *_BYTES_TYPES)) or hasattr(video, "read")


def is_url(text: str) -> bool:
    return _URL.match(text) is not None


def describe(video: object) -> str:
    """A name for `video` that is safe to show: URLs lose their credentials, query and fragment."""
    video = _unwrap(video)
    if isinstance(video, _BYTES_TYPES):
        return f"<{len(video):,} bytes>"
    if isinstance(video, Mapping):
        return describe(video.get("path") or video.get("bytes") or "<dataset value>")
    if isinstance(video, (str, os.PathLike)):
        name = os.fsdecode(video)
        return _redact(name.strip()) if is_url(name) else name or "''"
    name_of_file = getattr(video, "name", None)
    return describe(name_of_file) if isinstance(name_of_file, str) else f"<{type(video).__name__}>"


@contextmanager
def open_source(video: object) -> Iterator[IO[bytes]]:
    """Open `video` as a seekable binary file. A file object of the caller's stays open, at the position it had."""
    with ExitStack() as stack:
        file = _open(_unwrap(video), stack)
        if getattr(file, "closed", False):
            raise VideoError("the file object is closed")
        if isinstance(file, io.TextIOBase) or not isinstance(file.read(0), bytes):
            raise VideoError("the file is open in text mode; open it with 'rb'")
        if hasattr(file, "seekable") and file.seekable():
            stack.callback(file.seek, file.tell())
        else:
            file = _copy(file, stack)
        file.seek(0)
        if not file.read(1):
            raise VideoError("the file is empty")
        file.seek(0)
        yield file


def _unwrap(video: object) -> Any:
    # With torchcodec installed, `datasets` yields a decoder, on which it keeps the {"path", "bytes"} it came from.
    return getattr(video, "_hf_encoded", video)


def _redact(url: str) -> str:
    try:
        parts = urlsplit(re.split(r"::\w+://", url)[0])  # `datasets` chains a member to its archive's URL with "::".
        _ = parts.port  # Raises when an unescaped "/", "?" or "#" leaves part of a password looking like a port.
    except ValueError:
        return _MALFORMED_URL
    if re.search(r"[^/]@", parts.path) and parts.port is not None:  # the same, with a password that starts with digits
        return f"{parts.scheme}://..."
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.partition(';')[0]}"


def _open(video: Any, stack: ExitStack) -> IO[bytes]:
    if isinstance(video, Mapping):
        return _open_dataset_value(video, stack)
    if isinstance(video, _BYTES_TYPES):
        return io.BytesIO(video)
    if isinstance(video, str) and is_url(video):
        return _open_url(video.strip(), stack)
    if isinstance(video, (str, os.PathLike)):
        return stack.enter_context(_open_path(os.fsdecode(video)))
    return video


def _open_path(path: str) -> IO[bytes]:
    if not path or "\0" in path:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    return Path(os.path.expanduser(path)).open("rb")  # noqa: PTH111 (Path.expanduser raises on "~clip.mp4")


def _open_url(url: str, stack: ExitStack) -> IO[bytes]:
    if not url.lower().startswith(("http://", "https://")):
        raise VideoError("only http and https URLs are supported")
    if _redact(url) == _MALFORMED_URL:
        raise VideoError("it is not a valid http(s) address")
    file = _temporary_file(stack)
    download(url, file)
    return file


def _open_dataset_value(value: Mapping[str, Any], stack: ExitStack) -> IO[bytes]:
    # Bytes come first: once a dataset embeds them, its path is only a base name.
    source = value.get("path") if value.get("bytes") is None else value["bytes"]
    if not isinstance(source, (str, os.PathLike, *_BYTES_TYPES)):
        raise VideoError(f"a dict needs a 'path' or 'bytes' value, and this one has the keys {list(value)}")
    if isinstance(source, str) and source.startswith(("hf://", "zip://")):
        try:
            from datasets.utils.file_utils import xopen
        except ImportError:
            raise VideoError("a path from a streamed dataset needs the `datasets` package") from None
        return _copy(stack.enter_context(xopen(source, "rb")), stack)
    return _open(source, stack)


def _copy(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    file = _temporary_file(stack)
    while chunk := stream.read(_COPY_BYTES):
        check_download_size(file.tell() + len(chunk))
        file.write(chunk)
    return file


def _temporary_file(stack: ExitStack) -> IO[bytes]:
    return stack.enter_context(SpooledTemporaryFile(_SPOOL_MEMORY_BYTES))
