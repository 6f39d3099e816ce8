"""Tells cheaply whether a file is still the same."""

import hashlib
import os
import time
from pathlib import Path

# Some file systems keep times this coarsely, so a file that is newer could change again and look the same.
SETTLING_SECONDS = 2
SAMPLES, SAMPLE_BYTES = 32, 2**15


def file_stamp(path: str | Path) -> str | None:
    """A file's size and times, or None if they prove nothing. Copying tools restore mtime, but not ctime."""
    try:
        status = os.stat(path)  # noqa: PTH116 (this runs for every file before every query)
    except OSError:
        return None
    if abs(time.time() - status.st_ctime) < SETTLING_SECONDS:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def sampled_hash(path: str | Path) -> str | None:
    """A hash of a file's size and of a megabyte spread from its start to its end, or None if it cannot be read."""
    try:
        if not Path(path).is_file():  # reading a pipe would use it up
            return None
        with Path(path).open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            digest, last_start = hashlib.sha256(size.to_bytes(8)), max(size - SAMPLE_BYTES, 0)
            count = min(size // SAMPLE_BYTES + 1, SAMPLES)
            for number in range(count):
                file.seek(last_start * number // max(count - 1, 1))
                digest.update(file.read(SAMPLE_BYTES))
    except OSError:
        return None
    return digest.hexdigest()[:16]
