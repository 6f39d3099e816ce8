"""Sample frames from any kind of video input, by the time at which a player shows them."""

import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import IO, Any

import av
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from ..limits import VideoError, check_count
from .decoding import FileClip
from .images import FrameClip, ImageClip, is_frame, open_image
from .packets import KeyedTimeline
from .pictures import Clip, Picture, Renderer
from .sources import describe, is_encoded, open_source
from .truncation import check_complete

type VideoInput = (
    str | os.PathLike | bytes | IO[bytes] | Mapping[str, Any] | Image.Image | Sequence[Image.Image] | ArrayLike
)
# How far a sample may move, as a share of its span. A video's first frame, which is often black, stays out of reach.
REACH = 0.4


@dataclass(frozen=True)
class SampledVideo:
    """Frames taken from a video.

    Attributes:
        frames: Upright RGB pixels, uint8, of shape (frames, height, width, 3).
        timestamps: The second at which each frame comes on screen, increasing.
        duration: The second at which the video's last frame leaves the screen.
        width: The displayed width of the source, with rotation and pixel shape applied.
        height: The displayed height of the source.
    """

    frames: np.ndarray
    timestamps: tuple[float, ...]
    duration: float
    width: int
    height: int


class OpenedVideo:
    """An input from `open_video`. It serves any number of passes, one after another.

    Attributes:
        name: What to call the input in a message.
        file: The seekable binary file, or None for pixels in memory and for images. Others may read it, and
            leave it at any position.
        timeline: When each frame is on screen.
        duration: The second at which the last frame leaves the screen.
    """

    def __init__(self, name: str, clip: Clip, file: IO[bytes] | None = None) -> None:
        self.name, self.file = name, file
        self.timeline, self.duration = clip.timeline, clip.timeline.duration
        self._clip = clip

    def sample(
        self, num_frames: int, size: tuple[int, int] | None = None, start: float = 0.0, end: float | None = None
    ) -> SampledVideo:
        """As `read_video`, within the span from `start` to `end`. Times and the duration stay the whole video's."""
        _check_sampling(num_frames, size)
        return self._render(self.timeline.spread(num_frames, start, end), size)

    def frames_at(self, times: Iterable[float], size: tuple[int, int] | None = None) -> SampledVideo:
        """The frames on screen at some moments, in the order that they are shown and each once."""
        indices = sorted(set(map(self.timeline.frame_at, times)))
        _check_sampling(len(indices), size)
        return self._render(indices, size)

    def pictures(self, indices: Iterable[int]) -> Iterator[Picture]:
        """Decode the frames at increasing indices of the timeline, one at a time."""
        with named_errors(self.name):
            yield from self._clip.pictures(indices)

    def _render(self, indices: Sequence[int], size: tuple[int, int] | None) -> SampledVideo:
        timestamps: list[float] = []
        for picture in self.pictures(indices):
            with named_errors(self.name):
                if not timestamps:
                    width, height = picture.displayed_size
                    renderer = Renderer(size or (width, height))
                    frames = np.empty((len(indices), renderer.size[1], renderer.size[0], 3), np.uint8)
                frames[len(timestamps)] = renderer.render(picture)
            timestamps.append(picture.timestamp)
        return SampledVideo(frames[: len(timestamps)], tuple(timestamps), self.duration, width, height)


@contextmanager
def open_video(video: VideoInput) -> Iterator[OpenedVideo]:
    """Open any input once for several passes: a URL is fetched, and a pipe is read, only here.

    Raises:
        VideoError: If the input is missing, empty, cut off, over a limit or not a video.
    """
    name = describe(video)
    with ExitStack() as stack:
        with named_errors(name):
            opened = OpenedVideo(name, *_open_clip(video, stack))
        yield opened


def read_video(video: VideoInput, num_frames: int, size: tuple[int, int] | None = None) -> SampledVideo:
    """Take the frame on screen at the midpoint of each of `num_frames` equal spans of a video.

    Args:
        video: A path, http(s) URL, bytes, binary file object, frames, image or `datasets` video value.
        num_frames: The most frames to return. None is returned twice, and a video with no more gives all it has.
        size: The (width, height) to squash the frames to. By default they keep their displayed size.

    Raises:
        VideoError: If the input is missing, empty, cut off, over a limit or not a video.
    """
    _check_sampling(num_frames, size)  # before a download
    with open_video(video) as opened:
        return opened.sample(num_frames, size)


def is_single_video(value: object) -> bool:
    """Whether `value` is one input and not a collection of them. A list of pictures is the frames of one video."""
    if isinstance(value, (list, tuple)):
        return bool(value) and all(map(is_frame, value))
    if is_encoded(value) or isinstance(value, Image.Image):
        return True
    if hasattr(value, "__array__") and hasattr(value, "ndim"):
        # Five dimensions are a batch of videos, and one is a column of paths.
        return value.ndim not in (1, 5)
    # Anything else that is no collection counts as one input, so that `read_video` says what is wrong with it.
    return not (hasattr(value, "__iter__") or hasattr(value, "__getitem__"))


@contextmanager
def named_errors(name: str) -> Iterator[None]:
    """Let any failure to read leave as a VideoError that names the input."""
    try:
        yield
    except VideoError as error:
        raise VideoError(f"Cannot read {name}: {error}.") from error.__cause__
    except av.FFmpegError as error:
        raise VideoError(f"Cannot read {name}: the file is damaged or cut off ({error.strerror}).") from error
    except OSError as error:
        # Without an error number, the text comes from a remote file system and may quote a URL with its secrets.
        cause = (error.strerror if error.errno else None) or type(error).__name__
        raise VideoError(f"Cannot read {name}: {cause}.") from None


def _open_clip(video: VideoInput, stack: ExitStack) -> tuple[Clip, IO[bytes] | None]:
    if is_encoded(video):
        file = stack.enter_context(open_source(video))
        check_complete(file)
        if (image := open_image(file)) is not None:
            return ImageClip(image), None
        return stack.enter_context(closing(FileClip(file))), file
    if isinstance(video, Image.Image):
        return ImageClip(video), None
    if isinstance(video, (list, tuple)) or hasattr(video, "__array__"):
        return FrameClip(video), None
    raise VideoError("expected a path, URL, bytes, binary file, frames, image or `datasets` video value")


def _check_sampling(num_frames: int, size: tuple[int, int] | None) -> None:
    check_count("num_frames", num_frames)
    if size is not None:
        if np.shape(size) != (2,):
            raise ValueError(f"size must be a (width, height) pair, not {size!r}.")
        for side in size:
            check_count("Each side of size", side)


def sample_near_keyframes(opened: OpenedVideo, num_frames: int, size: tuple[int, int]) -> SampledVideo:
    """As `opened.sample`, but from 720p up a nearby keyframe, which decodes alone, replaces a midpoint."""
    timeline = opened.timeline
    if not isinstance(timeline, KeyedTimeline) or len(timeline.starts) <= num_frames:
        return opened.sample(num_frames, size)
    reach = REACH * (timeline.duration - timeline.starts[0]) / num_frames
    times = [timeline.starts[index] for index in timeline.spread(num_frames)]
    moved = [_nearest(timeline.keyframe_times, time, reach) for time in times]
    return opened.frames_at(moved if len(set(moved)) == len(times) else times, size)


def _nearest(keyframe_times: Sequence[float], time: float, reach: float) -> float:
    after = bisect_left(keyframe_times, time)
    near = [other for other in keyframe_times[max(after - 1, 0) : after + 1] if abs(other - time) <= reach]
    return min(near, key=lambda other: abs(other - time), default=time)
