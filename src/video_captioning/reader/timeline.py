"""When each frame of a video is on screen, and which frames to sample."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

# Keeps rounding from putting a moment that falls exactly on a frame's start into the frame before.
_ROUNDING_SECONDS = 1e-9


@dataclass(frozen=True)
class Timeline:
    """The start of every frame in display order, and the end of the last, in seconds."""

    starts: Sequence[float]
    duration: float

    def frame_at(self, seconds: float) -> int:
        """The index of the frame on screen at a moment."""
        return max(bisect_right(self.starts, seconds + _ROUNDING_SECONDS) - 1, 0)

    def spread(self, num_frames: int, start: float = 0.0, end: float | None = None) -> list[int]:
        """The distinct frames on screen at the midpoints of equal parts of a span, or all of its if it has no more."""
        start, end = max(start, self.starts[0]), self.duration if end is None else min(end, self.duration)
        first = self.frame_at(start)
        stop = max(bisect_left(self.starts, end - _ROUNDING_SECONDS), first + 1)
        if stop - first <= num_frames:
            return list(range(first, stop))
        part = (end - start) / num_frames
        return sorted({self.frame_at(start + (index + 0.5) * part) for index in range(num_frames)})
