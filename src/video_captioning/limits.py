"""What the reader refuses, and the error it refuses with."""

MAX_PIXELS = 8192 * 8192
MAX_DOWNLOAD_BYTES = 2 * 1024**3
MAX_DOWNLOAD_SECONDS = 300.0
MAX_SILENCE_SECONDS = 30.0
MAX_REDIRECTS = 10


class VideoError(ValueError):
    """An input cannot be read as a video. The message names the input and the cause."""


def check_frame_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise VideoError(f"its {width}x{height} frames are over the limit of {MAX_PIXELS:,} pixels")


def check_download_size(num_bytes: int) -> None:
    if num_bytes > MAX_DOWNLOAD_BYTES:
        raise VideoError(f"it is over the limit of {MAX_DOWNLOAD_BYTES:,} bytes; save it to a file and pass the path")
