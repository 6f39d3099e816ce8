"""Open a media file safely with FFmpeg, choose among its streams, and relate their clocks."""

import math
from collections.abc import Sequence
from typing import IO, Any, TypeVar

import av
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream

from ..limits import MAX_PIXELS, VideoError

AnyStream = TypeVar("AnyStream", bound=Stream)

# Only formats that hold their own media, and no protocol at all, so that a playlist or a reference inside a file
# cannot make FFmpeg open anything else.
_CONTAINER_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,flv,live_flv,asf,ogg,mpegts,mpeg,mxf,gif,apng,"
    "h264,hevc,m4v,mpegvideo,mp3,wav,flac,aac",
    "protocol_whitelist": "none",
}
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}
# Tags need not be UTF-8. From version 19, PyAV always lets them pass and has no such option.
_TAG_OPTIONS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_NOT_FOOTAGE = Disposition.attached_pic | Disposition.timed_thumbnails
# Sound that starts less than this before the picture is encoder delay, not part of the programme.
_ENCODER_DELAY_SECONDS = 0.25
# In formats whose clock may restart, a longer jump is a splice and not a pause. FFmpeg draws the same line.
SPLICE_SECONDS = 10
SPLICED_FORMATS = ("mpegts", "mpeg")


class _NamelessFile:
    """Hides a file's name, so that FFmpeg goes by the content and not by the extension."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.read, self.tell = file.read, file.tell

    def seek(self, offset: int, whence: int) -> int:
        try:
            self._file.seek(offset, whence)
        except (OSError, ValueError, OverflowError):
            return -1  # Demuxers try offsets outside the file, and expect an error code.
        return self._file.tell()


def open_container(file: IO[bytes]) -> InputContainer:
    file.seek(0)
    try:
        return av.open(
            _NamelessFile(file),
            "r",
            options=dict(DECODER_OPTIONS),
            container_options=dict(_CONTAINER_OPTIONS),
            **_TAG_OPTIONS,
        )
    except av.FFmpegError as error:
        raise VideoError("it is not a video or image in a supported format, or its header is damaged") from error


def choose_video_stream(container: InputContainer) -> av.VideoStream:
    if container.metadata.get("major_brand") in ("heic", "heix", "mif1"):
        raise VideoError("HEIC images are not supported; convert it to JPEG")  # FFmpeg offers only their tiles.
    streams = [stream for stream in container.streams.video if not stream.disposition & _NOT_FOOTAGE]
    if not streams:
        has_cover = " and cover art" if container.streams.video else ""
        raise VideoError("it has no video stream" + (f", only sound{has_cover}" if container.streams.audio else ""))
    streams = [stream for stream in streams if stream.codec_context is not None]
    if not streams:
        raise VideoError("its video codec is not supported")
    return default_stream(streams)


def default_stream(streams: Sequence[AnyStream]) -> AnyStream:
    """The first that is marked as the default, or else the first."""
    return max(streams, key=lambda stream: bool(stream.disposition & Disposition.default))


def discard_others(container: InputContainer, stream: Stream) -> None:
    """Let the demuxer skip the packets of every other stream."""
    for other in container.streams:
        if other.index != stream.index:
            other.discard = Discard.all


def sound_lead(container: InputContainer, stream: av.VideoStream, earliest_packet: float = -math.inf) -> float:
    """The seconds that a player spends on sound before it shows the first frame.

    Args:
        earliest_packet: In seconds, if known. FFmpeg looks for a stream's start for only a few seconds, and then
            gives it the container's.
    """
    video_start, *sound_starts = (
        float(each.start_time * each.time_base) if each.start_time is not None and each.time_base else None
        for each in (stream, *container.streams.audio)
    )
    if video_start is None:
        return 0.0
    video_start = max(video_start, earliest_packet)
    lead = video_start - min((start for start in sound_starts if start is not None), default=video_start)
    return lead if lead > _ENCODER_DELAY_SECONDS else 0.0
