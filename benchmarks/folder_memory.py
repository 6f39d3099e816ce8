"""The peak memory of a folder job, and of one with ten times the files. Other options go to the command.

python benchmarks/folder_memory.py CLIPS
"""

import argparse
import os
import sys
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from video_captioning.reader.folders import find_videos


def peak_megabytes(clips: list[Path], count: int, options: list[str]) -> float:
    """Caption `count` links to the clips, in a process of its own."""
    with TemporaryDirectory() as folder:
        for number, clip in zip(range(count), cycle(clips)):
            Path(folder, f"{number}{clip.suffix}").symlink_to(clip)
        job = ["caption", folder, "--output", f"{folder}/metadata.jsonl", *options]
        process = os.posix_spawn(sys.executable, [sys.executable, "-m", "video_captioning", *job], os.environ)
        _, status, usage = os.wait4(process, 0)
    if status:
        sys.exit("error: the job failed")
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", type=Path, help="a folder of videos")
    parser.add_argument("--limit", type=int, default=40, help="files in the smaller job (default: 40)")
    args, options = parser.parse_known_args()
    clips = [Path(video).resolve() for video in find_videos(args.clips)][: args.limit]
    if not clips:
        sys.exit(f"error: {args.clips} holds no videos")
    print("| Files | Peak memory |\n| --- | --- |")
    for count in (args.limit, 10 * args.limit):
        print(f"| {count:,} | {peak_megabytes(clips, count, options):,.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
