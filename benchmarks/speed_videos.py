"""One clip at several sizes and in two codecs, for benchmarks/speed.py to time the decoding of."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av
import av.filter

SECONDS, FRAME_RATE = 10, 30


class Encoding(NamedTuple):
    codec: str
    width: int
    height: int
    megabits: float  # a second
    keyframe_interval: int  # in frames: phones write about 30, and x264 at most 250 by default


# The rest are compared with the first.
ENCODINGS = {
    "180p H.264": Encoding("libx264", 320, 180, 0.3, 30),
    "1080p H.264": Encoding("libx264", 1920, 1080, 12, 30),
    "1080p H.264, keyframes 8 s apart": Encoding("libx264", 1920, 1080, 5, 250),
    "1080p HEVC": Encoding("libx265", 1920, 1080, 8, 30),
    "4K H.264": Encoding("libx264", 3840, 2160, 45, 30),
    "4K HEVC": Encoding("libx265", 3840, 2160, 25, 30),
}


def encoded_copy(source: Path, encoding: Encoding, folder: Path) -> Path:
    """Ten seconds of `source`, looped if it is shorter. The file is kept, because 4K takes minutes to write."""
    path = folder / f"{source.stem}-{source.stat().st_size}-{'-'.join(map(str, encoding))}.mp4"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    interval = f"keyint={encoding.keyframe_interval}:scenecut=0"
    options = {
        "libx264": {"preset": "superfast", "x264-params": interval},  # the fastest with CABAC and B-frames
        "libx265": {"preset": "ultrafast", "x265-params": f"{interval}:log-level=error"},
    }
    with av.open(path.with_suffix(".part"), "w", format="mp4") as container:
        stream = container.add_stream(encoding.codec, rate=FRAME_RATE, options=options[encoding.codec])
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.bit_rate = encoding.width, encoding.height, int(encoding.megabits * 1e6)
        encoder.thread_type = "FRAME"  # the default cuts each frame into slices, which cameras seldom do
        for frame in _frames(source, encoding):
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path.with_suffix(".part").replace(path)


def _frames(source: Path, encoding: Encoding) -> Iterator[av.VideoFrame]:
    """With grain, as an enlarged clip has too little detail to fill the bit rate, and would decode too easily."""
    with av.open(source) as container:
        stream, graph = container.streams.video[0], av.filter.Graph()
        filters = {
            "fps": str(FRAME_RATE),
            "loop": f"loop=-1:size={SECONDS * FRAME_RATE}",
            "scale": f"{encoding.width}:{encoding.height}:flags=fast_bilinear",
            "format": "yuv420p",
            "noise": "alls=6:allf=t",
        }
        nodes = [graph.add(name, arguments) for name, arguments in filters.items()]
        graph.link_nodes(graph.add_buffer(template=stream), *nodes, graph.add("buffersink")).configure()
        for frame in (*container.decode(stream), None):
            graph.vpush(frame)
        for _ in range(SECONDS * FRAME_RATE):
            frame = graph.vpull()
            frame.pict_type = av.video.frame.PictureType.NONE  # or the source's keyframes would stay keyframes
            yield frame
