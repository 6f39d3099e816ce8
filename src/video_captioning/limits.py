"""The limits on inputs and options, and the errors that refuse what is past them."""

from numbers import Integral
from typing import Any

MAX_PIXELS = 8192 * 8192
MAX_DOWNLOAD_BYTES = 2 * 1024**3
MAX_DOWNLOAD_SECONDS = 300.0
MAX_SILENCE_SECONDS = 30.0
MAX_REDIRECTS = 10


class VideoError(ValueError):
    """An input cannot be read as a video. The message names the input and the cause."""


def check_count(name: str, value: Any, least: int = 1, most: int | None = None) -> None:
    """Refuse an option that is not a whole number from `least` to `most`."""
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_whole and least <= value <= (most or value)):
        unbounded = "a positive whole number" if least == 1 else f"a whole number, {least} or more"
        wanted = f"a whole number from {least} to {most}" if most else unbounded
        raise ValueError(f"{name} must be {wanted}, not {value!r}.")


def check_frame_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise VideoError(f"its {width}x{height} frames are over the limit of {MAX_PIXELS:,} pixels")


def check_download_size(num_bytes: int) -> None:
    if num_bytes > MAX_DOWNLOAD_BYTES:
        raise VideoError(f"it is over the limit of {MAX_DOWNLOAD_BYTES:,} bytes; save it to a file and pass the path")
