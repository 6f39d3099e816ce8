"""Reads the text files that people bring, however their programs saved them."""

import gzip
import math
import os
import zlib
from pathlib import Path

from charset_normalizer import from_bytes

MAX_BYTES = 2**30
# In order of preference. Given every code page, charset-normalizer reads a short file's "jalapeño" as Urdu, and
# given the choice, it reads the UTF-8 of "350°F, ½ cup" as Windows-1252.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Nearly any bytes are valid Windows-1252. Text with more of charset-normalizer's "chaos" is in another code page.
MAX_CHAOS = 0.5


class TextFileError(ValueError):
    """A text file that cannot be used. The message names the file, the line and the cause."""

    def __init__(self, path: str | os.PathLike, cause: str, line: int | None = None) -> None:
        super().__init__(f"{path}: {cause}" if line is None else f"{path}, line {line}: {cause}")


def read_text(path: str | os.PathLike, max_bytes: int = MAX_BYTES) -> str:
    """The text of a file, which is gzipped if its name says so. See `decode_text`.

    Raises:
        TextFileError: If the file is missing, unreadable, too large or in an unknown encoding.
    """
    is_large = Path(path).is_file() and Path(path).stat().st_size > max_bytes
    if is_large or len(content := read_bytes(path, max_bytes + 1)) > max_bytes:
        raise TextFileError(path, f"the text is over the limit of {max_bytes:,} bytes")
    return decode_text(content, path)


def decode_text(content: bytes, path: str | os.PathLike) -> str:
    """The text of a file's bytes, without a byte order mark and with every line ending in a line feed."""
    matches = from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos > MAX_CHAOS):
        raise TextFileError(path, "the text is not UTF-8, UTF-16 or Windows-1252; save the file as UTF-8")
    return with_line_feeds(str(match))


def with_line_feeds(text: str) -> str:
    """The text with one kind of line end. A Windows program that writes CR LF in text mode makes CR CR LF."""
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: str | os.PathLike, limit: int) -> bytes:
    """The first `limit` bytes of a file, which is gzipped if its name says so."""
    file = Path(path)
    try:
        with gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb") as opened:
            return opened.read(limit)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TextFileError(path, f"the gzip data is damaged ({error})") from error
    except FileNotFoundError as error:
        raise TextFileError(path, "no such file or folder") from error
    except OSError as error:
        cause = "this is a folder; name the file" if file.is_dir() else str(error.strerror).lower()
        raise TextFileError(path, cause) from error
