"""What the demo accepts from a visitor, and for how long it keeps it."""

from dataclasses import dataclass

from ..limits import VideoError
from ..reader import OpenedVideo, named_errors

MAX_SIDE = 4096


@dataclass(frozen=True)
class Limits:
    """The demo's limits on uploads, on its queue and on the age of its files."""

    megabytes: int = 200
    seconds: int = 300
    waiting_requests: int = 16
    file_lifetime_seconds: float = 1200

    def check(self, video: OpenedVideo) -> None:
        """Refuse a video that would hold up the queue. The upload itself enforces the size."""
        first = video.sample(1, (1, 1), end=0)
        with named_errors(video.name):
            if round(video.duration) > self.seconds:
                raise VideoError(f"it lasts {video.duration:,.0f} seconds, and this page takes {self.seconds:,}")
            if max(first.width, first.height) > MAX_SIDE:
                raise VideoError(f"it is {first.width}x{first.height}, and this page takes {MAX_SIDE} pixels a side")

    def __str__(self) -> str:
        length = f"{self.seconds // 60} min" if self.seconds % 60 == 0 else f"{self.seconds} s"
        return (
            f"Up to {self.megabytes} MB, {length} and 4K. "
            f"Uploads and results are deleted within {self.file_lifetime_seconds / 60:.0f} minutes."
        )
