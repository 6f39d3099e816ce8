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
    ".mjpeg": "mjpeg",
    ".gif": "gif",
    ".apng": "apng",
}
_PIXEL_FORMATS = {"gif": "rgb8", "apng": "rgb24", "png": "rgba", "mjpeg": "yuvj420p"}
_SOUND_CODECS = {".webm": "libopus", ".ogv": "libopus", ".avi": "mp2", ".mpg": "mp2", ".wmv": "mp2"}
SOUND_RATE = 48000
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
    container_format: str | None = None,
    codec_options: Mapping[str, str] | None = None,
    container_options: Mapping[str, str] | None = None,
    pixel_format: str | None = None,
    milliseconds: Sequence[int] | None = None,
    sound_seconds: float = 0,
    sound: Mapping[float, np.ndarray] | None = None,
    rotation: int = 0,
    mirrored: bool = False,
    pixel_aspect: Fraction | None = None,
) -> Path:
    """Encode uint8 RGB or RGBA frames in the format that the suffix of `path` names, and return the path.

    Args:
        container_format: FFmpeg's name for the format, where the suffix does not say.
        milliseconds: The start of each frame, for a variable rate or a late start.
        sound_seconds: The length of a silent sound track.
        sound: A sound track: runs of float samples at `SOUND_RATE`, by the second at which each starts.
        rotation: Degrees that a player turns the picture anticlockwise, before it applies `mirrored`.
    """
    path = Path(path)
    codec = codec or _CODECS.get(path.suffix, "libx264")
    time_base = 1 / Fraction(fps) if milliseconds is None else Fraction(1, 1000)
    muxer_options = dict(container_options or {})
    with av.open(str(path.absolute()), "w", container_format, container_options=muxer_options) as container:
        stream = container.add_stream(codec, rate=fps, options=dict(codec_options or {}))
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = pixel_format or _PIXEL_FORMATS.get(codec, "yuv420p")
        stream.codec_context.time_base = time_base
        stream.codec_context.thread_count = 1
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        if pixel_aspect:
            stream.codec_context.sample_aspect_ratio = pixel_aspect
        sound = _silence(sound_seconds) if sound_seconds else sound
        packets = _encode_sound(container, _SOUND_CODECS.get(path.suffix, "aac"), sound) if sound else []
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
        container.mux(_encode_sound(container, "pcm_s16le" if path.suffix == ".wav" else "aac", _silence(seconds)))
    return path


def _silence(seconds: float) -> dict[float, np.ndarray]:
    return {0: np.zeros(int(seconds * SOUND_RATE))}


def _encode_sound(
    container: av.container.OutputContainer, codec: str, sound: Mapping[float, np.ndarray]
) -> list[av.Packet]:
    stream = container.add_stream(codec, rate=SOUND_RATE, layout="mono")
    stream.codec_context.bit_rate = 32000
    packets = []
    for second, samples in sound.items():
        whole_frames = np.pad(np.clip(samples, -1, 1) * 32767, (0, -len(samples) % 960)).astype(np.int16)
        for index, part in enumerate(whole_frames.reshape(-1, 1, 960)):
            frame = av.AudioFrame.from_ndarray(part, format="s16", layout="mono")
            frame.sample_rate, frame.time_base = SOUND_RATE, Fraction(1, SOUND_RATE)
            frame.pts = round(second * SOUND_RATE) + index * 960
            packets += stream.encode(frame)
    return packets + stream.encode(None)
