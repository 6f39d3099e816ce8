"""Clips that need no video decoder: frames in memory, still images and the animations that only Pillow reads."""

import io
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from typing import IO, Any

import numpy as np
from PIL import Image, ImageCms, ImageOps, ImageSequence, UnidentifiedImageError

from ..limits import MAX_PIXELS, VideoError, check_frame_size
from .pictures import Picture, flatten, to_frame
from .timeline import Timeline
from .truncation import JPEG_START, after_first_jpeg

# Listed because Pillow's other formats include EPS, which it opens by running Ghostscript.
_PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "TIFF")
_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
_STILL_SECONDS = 0.04  # One frame at 25 fps, as FFmpeg counts it.
_JPEG_PADDING_BYTES = 4096  # Cameras pad a frame to a whole block, or put a few lines of text after it.
_JPEG_HEADER_BYTES = 128 * 1024
_CHANNEL_COUNTS = (1, 3, 4)
# Each of Pillow's plugins has its own way to report bad data.
_DAMAGE_ERRORS = (OSError, SyntaxError, EOFError, ValueError, IndexError, TypeError, RuntimeError, struct.error)


class FrameClip:
    """Frames in memory. They carry no rate, so each lasts a second and its timestamp is its index."""

    def __init__(self, frames: Any) -> None:
        self._frames = frames if isinstance(frames, (list, tuple)) else _split_frames(_to_array(frames))
        if len(self._frames) == 0:
            raise VideoError("it holds no frames")
        count = len(self._frames)
        self.timeline = Timeline(range(count), float(count) if count > 1 else _STILL_SECONDS)

    def pictures(self, indices: Iterable[int]) -> Iterator[Picture]:
        for index in indices:
            frame = self._frames[index]
            image = frame if isinstance(frame, Image.Image) else _array_to_image(_to_array(frame))
            yield _to_picture(image, float(index))


class ImageClip:
    """A still or animated Pillow image."""

    def __init__(self, image: Image.Image) -> None:
        check_frame_size(*image.size)
        self._image = image
        with _pillow_errors():
            # The further frames of other formats are pages, previews or depth maps.
            self._animated = image.format in _ANIMATED_FORMATS and getattr(image, "is_animated", False)
            if self._animated:
                with _position_kept(image):
                    milliseconds = _frame_milliseconds(image)
                *starts, end = (time / 1000 for time in accumulate(milliseconds, initial=0))
                self.timeline = Timeline(starts, end)
            else:
                self.timeline = Timeline([0.0], _STILL_SECONDS)

    def pictures(self, indices: Iterable[int]) -> Iterator[Picture]:
        with _pillow_errors(), _position_kept(self._image):
            for index in indices:
                if self._animated:
                    self._image.seek(index)
                yield _to_picture(self._image, self.timeline.starts[index])


def open_image(file: IO[bytes]) -> Image.Image | None:
    """Open `file` with Pillow, or return None if it is one for the video decoder."""
    file.seek(0)
    with _pillow_errors():
        try:
            image = Image.open(file, formats=_PILLOW_FORMATS)
        except UnidentifiedImageError:
            return None
    check_frame_size(*image.size)
    # FFmpeg times an APNG's frames without decoding them.
    is_apng = image.format == "PNG" and getattr(image, "is_animated", False)
    return None if is_apng or _starts_jpeg_stream(image, file) else image


def is_frame(value: Any) -> bool:
    """Whether `value` is one picture, as opposed to a stack of them or a file."""
    return isinstance(value, Image.Image) or (hasattr(value, "__array__") and getattr(value, "ndim", 0) in (2, 3))


def _starts_jpeg_stream(image: Image.Image, file: IO[bytes]) -> bool:
    """Whether another JPEG of the same size follows, as in a camera's raw Motion JPEG."""
    # A photo lists its further pictures, such as a depth map or a second view, in its MP or XMP data.
    if image.format != "JPEG" or "mp" in image.info or "xmp" in image.info:
        return False
    padding, start, rest = after_first_jpeg(file, _JPEG_HEADER_BYTES).partition(JPEG_START)
    with suppress(*_DAMAGE_ERRORS, Image.DecompressionBombError):
        following = Image.open(io.BytesIO(start + rest), formats=["JPEG"])
        return len(padding) <= _JPEG_PADDING_BYTES and following.size == image.size
    return False


@contextmanager
def _pillow_errors() -> Iterator[None]:
    try:
        yield
    except VideoError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise VideoError(f"the image is over the limit of {MAX_PIXELS:,} pixels") from error
    except _DAMAGE_ERRORS as error:
        raise VideoError(f"the image is cut off or damaged ({error})") from error


@contextmanager
def _position_kept(image: Image.Image) -> Iterator[None]:
    position = image.tell()
    yield
    if image.tell() != position:
        image.seek(position)


def _frame_milliseconds(image: Image.Image) -> list[float]:
    stated = []
    for frame in ImageSequence.Iterator(image):
        frame.load()  # WebP and AVIF only set the duration on loading.
        stated.append(frame.info.get("duration", 0))
    # Browsers play an animation that states no delays at 10 frames a second.
    return [max(delay, 1) if any(stated) else 100 for delay in stated]


def _to_picture(image: Image.Image, timestamp: float) -> Picture:
    check_frame_size(*image.size)
    if 0 in image.size:
        raise VideoError("a frame has no pixels")
    with _pillow_errors():
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith(("I", "F")):
            # Pillow's own conversion clips these at 255, which turns a 16-bit picture white.
            image = _deep_grey_to_image(np.asarray(image))
        return Picture(to_frame(flatten(_to_srgb(image))), timestamp)


def _deep_grey_to_image(pixels: np.ndarray) -> Image.Image:
    full_scale = 65535 if pixels.dtype.itemsize == 2 or pixels.max() > 255 else 255 if pixels.max() > 1 else 1
    return Image.fromarray(np.rint(np.nan_to_num(pixels / full_scale).clip(0, 1) * 255).astype(np.uint8))


def _to_srgb(image: Image.Image) -> Image.Image:
    if image.mode in ("RGB", "CMYK") and image.info.get("icc_profile"):
        with suppress(ImageCms.PyCMSError, OSError):  # Viewers ignore a broken profile too.
            profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
            if "sRGB" not in ImageCms.getProfileDescription(profile):
                srgb = ImageCms.createProfile("sRGB")
                return ImageCms.profileToProfile(image, profile, srgb, outputMode="RGB") or image
    return image


def _to_array(value: Any) -> np.ndarray:
    if hasattr(value, "detach"):  # A tensor may be on a GPU, need gradients or be bfloat16, which NumPy lacks.
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() else value
    if not hasattr(value, "__array__"):
        raise VideoError(f"a frame must be a PIL image or an array, not {type(value).__name__}")
    return np.asarray(value)


def _split_frames(array: np.ndarray) -> Sequence[np.ndarray]:
    if array.ndim not in (2, 3, 4):
        raise VideoError(f"expected an array of shape (frames, height, width, 3), got {array.shape}")
    return list(array) if array.ndim == 4 else [array]


def _array_to_image(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[-1] not in _CHANNEL_COUNTS and array.shape[0] == 3:
        array = np.moveaxis(array, 0, -1)
    if array.size == 0 or not (array.ndim == 2 or (array.ndim == 3 and array.shape[-1] in _CHANNEL_COUNTS)):
        raise VideoError(f"expected frames of shape (height, width, 3) or (3, height, width), got {array.shape}")
    check_frame_size(array.shape[1], array.shape[0])
    if array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        array = np.rint(array * 255).astype(np.uint8)
    if array.dtype != np.uint8:
        raise VideoError(
            f"expected uint8 pixels, or floats from 0 to 1, got {array.dtype}; convert them to uint8 from 0 to 255"
        )
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
