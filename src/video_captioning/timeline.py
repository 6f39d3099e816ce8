"""When each frame of a video is on screen, and which frames to sample."""

from bisect import bisect_right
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

    def spread(self, num_frames: int) -> list[int]:
        """The distinct frames on screen at the midpoints of equal spans, or all frames if there are no more."""
        if len(self.starts) <= num_frames:
            return list(range(len(self.starts)))
        first = self.starts[0]
        span = (self.duration - first) / num_frames
        return sorted({self.frame_at(first + (index + 0.5) * span) for index in range(num_frames)})
