"""A copy of an upload that browsers can play."""

import shutil
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import IO

import av

from ..reader import OpenedVideo
from ..reader.containers import open_container, video_streams
from ..reader.pictures import Renderer, to_frame

# By FFmpeg's name for the container: the suffix that browsers know it by, and the codecs that they all play in it.
PLAYABLE = {"mov": (".mp4", {"h264"}), "matroska": (".webm", {"vp8", "vp9"})}
PLAYABLE_PIXELS = ("yuv420p", "yuvj420p")
PREVIEW_SIDE = 640
PREVIEW_RATE = 15
PREVIEW_MAX_FRAMES = 900
_TIME_BASE = Fraction(1, 1000)


@dataclass(frozen=True)
class Playback:
    """A file for the page's player, and whether it is a preview in place of the upload."""

    path: Path
    is_preview: bool


def make_playback(video: OpenedVideo, folder: Path) -> Playback:
    """The file itself where that plays everywhere, or else a small silent preview on the same clock."""
    if video.file and (suffix := _playable_suffix(video.file)):
        path = folder / f"video{suffix}"
        video.file.seek(0)
        with path.open("wb") as copy:
            shutil.copyfileobj(video.file, copy)
        return Playback(path, is_preview=False)
    _write_preview(video, folder / "preview.mp4")
    return Playback(folder / "preview.mp4", is_preview=True)


def _playable_suffix(file: IO[bytes]) -> str | None:
    with open_container(file) as container:
        suffix, codecs = PLAYABLE.get(container.format.name.partition(",")[0], (None, set()))
        stream, *others = video_streams(container)
        decoder = stream.codec_context
        # Browsers cannot seek in a file that states no length, as their own recordings do not. Of several streams,
        # they may show another than the one that was captioned.
        is_plain = container.duration and not others
        return suffix if is_plain and decoder.name in codecs and decoder.pix_fmt in PLAYABLE_PIXELS else None


def _write_preview(video: OpenedVideo, path: Path) -> None:
    first = video.sample(1, (1, 1), end=0)
    scale = min(1.0, PREVIEW_SIDE / max(first.width, first.height))
    width, height = (max(2, round(side * scale / 2) * 2) for side in (first.width, first.height))
    renderer = Renderer((width, height))
    count = max(1, min(PREVIEW_MAX_FRAMES, round(video.duration * PREVIEW_RATE)))
    indices = sorted({video.timeline.frame_at(video.duration * step / count) for step in range(count)})

    with av.open(str(path), "w", container_options={"movflags": "faststart"}) as container:
        options = {"preset": "ultrafast", "crf": "26", "g": str(PREVIEW_RATE)}
        stream = container.add_stream("libx264", rate=PREVIEW_RATE, options=options)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.time_base = width, height, _TIME_BASE

        def add(frame: av.VideoFrame, tick: int) -> None:
            frame.pts, frame.time_base = tick, _TIME_BASE
            container.mux(stream.encode(frame))

        tick = -1
        for picture in video.pictures(indices):
            frame = to_frame(renderer.render(picture))
            tick = max(tick + 1, round(picture.timestamp / _TIME_BASE)) if tick >= 0 else 0
            add(frame, tick)
        # The last picture again, so that it stays until the video's end however slow the frame rate is.
        if (end := round((video.duration - 1 / PREVIEW_RATE) / _TIME_BASE)) > tick:
            add(frame, end)
        container.mux(stream.encode())
