"""Time and memory of `return_timestamps=True` on long 720p videos, against a plain decode of every frame.

python benchmarks/long_videos.py FOLDER_OF_CLIPS

The videos have a new scene every 14 seconds. Each scene is two seconds of a clip, encoded once and repeated.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path

import av
import numpy as np
from transformers import pipeline

from video_captioning.reader import open_video
from video_captioning.reader.folders import find_videos
from video_captioning.reader.pictures import to_frame

FPS, SIZE, BIT_RATE = 30, (1280, 720), 2_500_000
SHOT_FRAMES, SHOTS_PER_SCENE = 2 * FPS, 7
RSS_UNITS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024


def encode_shots(clips: list[str], path: Path) -> None:
    """One closed group of pictures for each clip, so that they can be copied in any order."""
    settings = f"keyint={SHOT_FRAMES}:min-keyint={SHOT_FRAMES}:scenecut=0"
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "veryfast", "x264-params": settings})
        (stream.codec_context.width, stream.codec_context.height), stream.codec_context.bit_rate = SIZE, BIT_RATE
        for clip in clips:
            with open_video(clip) as video:
                frames = video.frames_at(np.arange(SHOT_FRAMES) / FPS, SIZE).frames
            for index in range(SHOT_FRAMES):
                container.mux(stream.encode(to_frame(frames[index * len(frames) // SHOT_FRAMES])))
        container.mux(stream.encode(None))


def repeat_shots(shots: Path, path: Path, minutes: float) -> None:
    with av.open(shots) as source, av.open(path, "w") as container:
        template = source.streams.video[0]
        stream = container.add_stream_from_template(template)
        packets = [packet for packet in source.demux(template) if packet.size]
        starts = (start for start in range(0, len(packets), SHOT_FRAMES) for _ in range(SHOTS_PER_SCENE))
        for number, start in enumerate(islice(cycle(starts), round(minutes * 60 * FPS / SHOT_FRAMES))):
            for packet in packets[start : start + SHOT_FRAMES]:
                assert packet.pts is not None and packet.dts is not None and packet.time_base
                shift = round((number * SHOT_FRAMES - start) / (FPS * packet.time_base))
                copy = av.Packet(bytes(packet))
                copy.pts, copy.dts, copy.time_base = packet.pts + shift, packet.dts + shift, packet.time_base
                copy.is_keyframe, copy.stream = packet.is_keyframe, stream
                container.mux(copy)


def decode(path: Path) -> tuple[float, float]:
    """The seconds, by the clock and of CPU, that PyAV takes with its defaults."""
    started, cpu = time.perf_counter(), time.process_time()
    with av.open(path) as container:
        for _ in container.decode(video=0):
            pass
    return time.perf_counter() - started, time.process_time() - cpu


def caption(path: Path, warm_up: str, model: str | None) -> tuple[float, float, float, int]:
    """The same two times for a loaded pipeline, then the process's peak megabytes and the number of events."""
    captioner = pipeline("video-captioning", model=model, device="cpu")
    captioner(warm_up, num_frames=1)
    started, cpu = time.perf_counter(), time.process_time()
    events = captioner(path, return_timestamps=True)[0]["chunks"]
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    return seconds, cpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / RSS_UNITS_PER_MB, len(events)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", type=Path, help="a folder of clips at a full frame rate")
    parser.add_argument("--minutes", type=float, nargs="+", default=[10, 60], help="default: 10 60")
    parser.add_argument("--limit", type=int, default=20, help="the most clips to use (default: 20)")
    parser.add_argument("--model", help="default: the bundled model")
    args = parser.parse_args()
    if not (clips := list(find_videos(args.clips))):
        parser.error(f"{args.clips} has no videos")
    clips = clips[:: max(len(clips) // args.limit, 1)][: args.limit]  # neighbours are often from one video

    print("| Video | Task | Seconds | CPU seconds | Peak memory | Events |\n" + "| --- " * 6 + "|")
    # A new process for each length, so that each has its own peak.
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes,
    ):
        shots, path = Path(folder, "shots.mp4"), Path(folder, "long.mp4")
        processes.submit(encode_shots, clips, shots).result()
        for minutes in args.minutes:
            repeat_shots(shots, path, minutes)
            if minutes == args.minutes[0]:
                print("| {:g} min | plain decode | {:.1f} | {:.1f} | | |".format(minutes, *decode(path)))
            figures = processes.submit(caption, path, clips[0], args.model).result()
            print("| {:g} min | events | {:.1f} | {:.1f} | {:,.0f} MB | {} |".format(minutes, *figures), flush=True)


if __name__ == "__main__":
    main()
