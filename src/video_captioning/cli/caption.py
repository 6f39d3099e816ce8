"""`video-captioning caption`: say what happens in each video."""

import argparse
import json
import sys
from collections import deque
from collections.abc import Iterator

from ..reader import SampledVideo, VideoError
from ..sources import describe
from .options import add_model_arguments, load_captioner


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a video or image file, or an http(s) URL")
    parser.add_argument("--format", choices=("text", "jsonl"), default="text", help="default: text")
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    """Print each caption as it is ready. A file that cannot be read is reported, and the others go on."""
    captioner = load_captioner(args)
    waiting: deque[tuple[str, float]] = deque()

    def readable_videos() -> Iterator[SampledVideo]:
        for path in args.paths:
            try:
                video = captioner.processor.read(path, args.num_frames)
            except VideoError as error:
                print(f"error: {error}", file=sys.stderr)
            else:
                waiting.append((describe(path), video.duration))
                yield video

    captioned = 0
    for (result,) in captioner(readable_videos()):
        name, duration = waiting.popleft()
        caption = result["generated_text"]
        if args.format == "jsonl":
            line = json.dumps({"file_name": name, "caption": caption, "score": result["score"], "duration": duration})
        else:
            line = caption if len(args.paths) == 1 else f"{name}: {caption}"
        print(line, flush=True)
        captioned += 1
    return 0 if captioned == len(args.paths) else 1
