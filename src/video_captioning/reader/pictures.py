"""Turn a decoded frame into upright 8-bit RGB of a given size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from ..limits import check_frame_size
from .timeline import Timeline
from .tone_mapping import needs_tone_mapping, tone_map

# AVColorSpace values. swscale takes an unspecified one as BT.601, and refuses some others, such as the reserved
# ones that some encoders write.
_BT709, _UNSPECIFIED = 1, 2
_CONVERTIBLE_COLORSPACES = (0, 1, 4, 5, 6, 7, 9)


@dataclass(frozen=True)
class Picture:
    """A frame as it is stored, and when it comes on screen."""

    frame: av.VideoFrame
    timestamp: float
    pixel_aspect: float = 1.0

    @property
    def displayed_size(self) -> tuple[int, int]:
        width, height = max(round(self.frame.width * self.pixel_aspect), 1), self.frame.height
        transposed, _, _ = _orientation(self.frame)
        return (height, width) if transposed else (width, height)


class Clip(Protocol):
    """An opened video of any kind."""

    timeline: Timeline

    def pictures(self, indices: Iterable[int]) -> Iterator[Picture]:
        """Decode the frames at increasing indices of the timeline, one at a time."""


class Renderer:
    """Scales the pictures of one video. It keeps swscale's state between them, so threads cannot share one."""

    def __init__(self, size: tuple[int, int]) -> None:
        check_frame_size(*size)
        self.size = size
        self._reformatter = VideoReformatter()

    def render(self, picture: Picture) -> np.ndarray:
        """The picture as a (height, width, 3) uint8 array."""
        transposed, row_step, column_step = _orientation(picture.frame)
        width, height = self.size[::-1] if transposed else self.size
        pixels = self._scale(picture.frame, width, height)
        return (pixels.swapaxes(0, 1) if transposed else pixels)[::row_step, ::column_step]

    def _scale(self, frame: av.VideoFrame, width: int, height: int) -> np.ndarray:
        if frame.colorspace not in _CONVERTIBLE_COLORSPACES:
            frame.colorspace = _BT709 if _is_hd(frame) and not frame.format.is_rgb else _UNSPECIFIED
        if needs_tone_mapping(frame):
            return tone_map(self._reformat(frame, width, height, "rgb48le"), frame.color_trc, frame.color_primaries)
        if frame.format.has_palette or any(component.is_alpha for component in frame.format.components):
            frame = to_frame(flatten(Image.fromarray(frame.to_ndarray(format="rgba", threads=1))))
        elif frame.interlaced_frame:
            # swscale shrinks each field of a flagged frame by itself, which keeps the comb. A copy has no flag.
            frame = to_frame(frame.to_ndarray(format="rgb24", threads=1))
        return self._reformat(frame, width, height, "rgb24")

    def _reformat(self, frame: av.VideoFrame, width: int, height: int, pixel_format: str) -> np.ndarray:
        scaled = self._reformatter.reformat(frame, width, height, pixel_format, interpolation="BILINEAR", threads=1)
        return scaled.to_ndarray()


def to_frame(pixels: np.ndarray | Image.Image) -> av.VideoFrame:
    """Wrap 8-bit RGB pixels for the scaler."""
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")


def flatten(image: Image.Image) -> Image.Image:
    """Convert to RGB, laying anything transparent over white as a web page does."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _is_hd(frame: av.VideoFrame) -> bool:
    """Whether a frame is as wide or as tall as 720p, either way up. Players take such video to be BT.709."""
    return max(frame.width, frame.height) >= 1280 or min(frame.width, frame.height) >= 720


def _orientation(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """Whether to swap the axes, then the direction of the rows and of the columns.

    `frame.rotation` cannot tell a mirror from a half turn, so this reads the display matrix, which sends the
    stored pixel (x, y) to (a x + c y, b x + d y).
    """
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 1, 1
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    transposed = abs(b) > abs(a)
    down, right = (b, c) if transposed else (d, a)
    return transposed, -1 if down < 0 else 1, -1 if right < 0 else 1
