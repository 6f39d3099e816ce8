"""Generate small videos for tests."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

_CODECS = {
    ".webm": "libvpx-vp9",
    ".ogv": "libvpx",
    ".avi": "mpeg4",
    ".wmv": "wmv2",
    ".mpg": "mpeg2video",
    ".mxf": "mpeg2video",
    ".gif": "gif",
    ".apng": "apng",
}
_PIXEL_FORMATS = {"gif": "rgb8", "apng": "rgb24", "png": "rgba", "mjpeg": "yuvj420p"}
_SOUND_CODECS = {".webm": "libopus", ".ogv": "libopus", ".avi": "mp2", ".mpg": "mp2", ".wmv": "mp2"}
_SAMPLE_RATE = 48000
_BITS = 8


def numbered_frames(count: int, width: int = 64, height: int = 48) -> np.ndarray:
    """Frames that show their index as stripes, above a moving texture that makes codecs predict between them."""
    texture = np.random.default_rng(0).integers(0, 256, (height // 4, width // 4, 3), np.uint8)
    texture = texture.repeat(4, axis=0).repeat(4, axis=1)
    frames = np.stack([np.roll(texture, index, axis=1) for index in range(count)])
    bits = (np.arange(count)[:, None] >> (np.arange(width) * _BITS // width)) & 1
    frames[:, : height // 4] = (bits * 255)[:, None, :, None]
    return frames


def frame_numbers(frames: np.ndarray) -> list[int]:
    """Read back the indices that `numbered_frames` drew, at any size."""
    _, height, width, _ = frames.shape
    stripes = frames[:, height // 8, ((np.arange(_BITS) + 0.5) * width / _BITS).astype(int)].mean(axis=-1)
    return ((stripes > 127) << np.arange(_BITS)).sum(axis=1).tolist()


def write_video(
    path: str | Path,
    frames: np.ndarray | Sequence[np.ndarray],
    fps: int | Fraction = 10,
    *,
    codec: str | None = None,
    codec_options: Mapping[str, str] | None = None,
    container_options: Mapping[str, str] | None = None,
    pixel_format: str | None = None,
    milliseconds: Sequence[int] | None = None,
    sound_seconds: float = 0,
    rotation: int = 0,
    mirrored: bool = False,
    pixel_aspect: Fraction | None = None,
) -> Path:
    """Encode uint8 RGB or RGBA frames in the format that the suffix of `path` names, and return the path.

    Args:
        milliseconds: The start of each frame, for a variable rate or a late start.
        sound_seconds: The length of a silent sound track.
        rotation: Degrees that a player turns the picture anticlockwise, before it applies `mirrored`.
    """
    path = Path(path)
    codec = codec or _CODECS.get(path.suffix, "libx264")
    time_base = 1 / Fraction(fps) if milliseconds is None else Fraction(1, 1000)
    with av.open(str(path.absolute()), "w", container_options=dict(container_options or {})) as container:
        stream = container.add_stream(codec, rate=fps, options=dict(codec_options or {}))
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = pixel_format or _PIXEL_FORMATS.get(codec, "yuv420p")
        stream.codec_context.time_base = time_base
        stream.codec_context.thread_count = 1
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        if pixel_aspect:
            stream.codec_context.sample_aspect_ratio = pixel_aspect
        packets = _silence(container, _SOUND_CODECS.get(path.suffix, "aac"), sound_seconds) if sound_seconds else []
        for index, pixels in enumerate(frames):
            layout = "rgba" if pixels.shape[-1] == 4 else "rgb24"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format=layout)
            frame.pts, frame.time_base = index if milliseconds is None else milliseconds[index], time_base
            packets += stream.encode(frame)
        packets += stream.encode(None)
        container.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return path


def write_sound(path: Path, seconds: float = 1) -> Path:
    """Write a file that has only a silent sound track."""
    with av.open(str(path), "w") as container:
        container.mux(_silence(container, "pcm_s16le" if path.suffix == ".wav" else "aac", seconds))
    return path


def _silence(container: av.container.OutputContainer, codec: str, seconds: float) -> list[av.Packet]:
    stream = container.add_stream(codec, rate=_SAMPLE_RATE, layout="mono")
    stream.bit_rate = 32000
    packets = []
    for start in range(0, int(seconds * _SAMPLE_RATE), 960):
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 960), np.int16), format="s16", layout="mono")
        frame.sample_rate, frame.pts, frame.time_base = _SAMPLE_RATE, start, Fraction(1, _SAMPLE_RATE)
        packets += stream.encode(frame)
    return packets + stream.encode(None)
