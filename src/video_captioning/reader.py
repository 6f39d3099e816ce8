"""Sample frames from any kind of video input, by the time at which a player shows them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import IO, Any, TypeAlias

import av
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from .decoding import FileClip
from .images import FrameClip, ImageClip, is_frame, open_image
from .limits import VideoError
from .pictures import Clip, Renderer
from .sources import describe, is_encoded, open_source
from .truncation import check_complete

__all__ = ["SampledVideo", "VideoError", "VideoInput", "is_single_video", "read_video"]

VideoInput: TypeAlias = (
    str | os.PathLike | bytes | IO[bytes] | Mapping[str, Any] | Image.Image | Sequence[Image.Image] | ArrayLike
)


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


def read_video(video: VideoInput, num_frames: int, size: tuple[int, int] | None = None) -> SampledVideo:
    """Take the frame on screen at the midpoint of each of `num_frames` equal spans of a video.

    Args:
        video: A path, http(s) URL, bytes, binary file object, frames, image or `datasets` video value.
        num_frames: The most frames to return. None is returned twice, and a video with no more gives all it has.
        size: The (width, height) to squash the frames to. By default they keep their displayed size.

    Raises:
        VideoError: If the input is missing, empty, cut off, over a limit or not a video.
    """
    if not _is_positive_integer(num_frames):
        raise ValueError(f"num_frames must be a positive integer, got {num_frames!r}")
    if size is not None and not (np.shape(size) == (2,) and all(map(_is_positive_integer, size))):
        raise ValueError(f"size must be a (width, height) pair of positive integers, got {size!r}")

    with _open_clip(video) as clip:
        indices = clip.timeline.spread(num_frames)
        timestamps: list[float] = []
        for picture in clip.pictures(indices):
            if not timestamps:
                width, height = picture.displayed_size
                renderer = Renderer(size or (width, height))
                frames = np.empty((len(indices), renderer.size[1], renderer.size[0], 3), np.uint8)
            frames[len(timestamps)] = renderer.render(picture)
            timestamps.append(picture.timestamp)
        return SampledVideo(frames[: len(timestamps)], tuple(timestamps), clip.timeline.duration, width, height)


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
def _open_clip(video: VideoInput) -> Iterator[Clip]:
    """Open any input. Failures, including those while the clip is in use, leave as a VideoError that names it."""
    try:
        if is_encoded(video):
            with open_source(video) as file:
                check_complete(file)
                if (image := open_image(file)) is not None:
                    yield ImageClip(image)
                else:
                    with closing(FileClip(file)) as clip:
                        yield clip
        elif isinstance(video, Image.Image):
            yield ImageClip(video)
        elif isinstance(video, (list, tuple)) or hasattr(video, "__array__"):
            yield FrameClip(video)
        else:
            raise VideoError("expected a path, URL, bytes, binary file, frames, image or `datasets` video value")
    except VideoError as error:
        raise VideoError(f"Cannot read {describe(video)}: {error}.") from error.__cause__
    except av.FFmpegError as error:
        raise VideoError(
            f"Cannot read {describe(video)}: the file is damaged or cut off ({error.strerror})."
        ) from error
    except OSError as error:
        # Without an error number, the text comes from a remote file system and may quote a URL with its secrets.
        cause = (error.strerror if error.errno else None) or type(error).__name__
        raise VideoError(f"Cannot read {describe(video)}: {cause}.") from None


def _is_positive_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0
