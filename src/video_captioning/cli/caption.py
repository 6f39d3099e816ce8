"""`video-captioning caption`: say what happens in each video, from one file to a whole tree."""

import argparse
import hashlib
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm

from ..bundled import BUNDLED_MODEL, BUNDLED_NAME
from ..checkpoints import is_backbone_weight
from ..folders import find_videos
from ..reader import SampledVideo
from ..sources import describe
from ..tokens import DEFAULT_STYLE
from .destinations import Destination, Sidecars, Table, Terminal
from .options import add_model_arguments, load_captioner, progress
from .rows import Row, RowFile
from .team import Team

TABLE_FORMATS = ("jsonl", "csv")
SIDECAR_ERRORS_NAME = "captions.errors.jsonl"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a video, an image, a folder or an http(s) URL")
    parser.add_argument(
        "--format",
        choices=("text", "json", *TABLE_FORMATS, "sidecar"),
        help="sidecar writes clip.txt beside each clip (default: by --output's extension, or text)",
    )
    parser.add_argument("--output", type=Path, metavar="FILE", help="a .jsonl or .csv file to write or continue")
    parser.add_argument("--prefix", default="", metavar="TEXT", help="a trigger word to put before each caption")
    parser.add_argument("--overwrite", action="store_true", help="replace captions that this run would not write")
    parser.add_argument("--errors", type=Path, metavar="FILE", help="where to list unreadable files, as JSON Lines")
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    """Write each caption as it is ready. A file that cannot be read is reported, and the others go on."""
    team = Team()
    args.format, args.device = _format(args, team), team.own_device(args.device)
    args.prefix = " ".join(args.prefix.split())
    videos = _expand(args.paths)
    captioner = load_captioner(args)
    origin = _origin(args, captioner)
    destination, errors = _destination(args, origin, with_names=videos != args.paths[:1]), _error_list(args)

    def plan() -> list[str]:
        if errors and any("error" not in row for row in errors):
            raise ValueError(f"{errors.path} is not a list of errors. Choose another file with --errors.")
        pending = destination.plan(videos)
        if errors:
            errors.path.unlink(missing_ok=True)  # every file that failed is tried again
        if len(pending) < len(videos):
            print(f"Keeping the captions of {len(videos) - len(pending)} of {len(videos)} videos.", file=sys.stderr)
        return pending

    share, captioned = team.share(plan), 0
    for video, row in _caption_each(captioner, progress(share, team.is_leader), args, destination, errors):
        with tqdm.external_write_mode():
            destination.write(video, row | origin)
        captioned += 1
    failures = team.total(len(share) - captioned)
    if not team.is_leader:
        return 0  # a launcher stops every process as soon as one fails
    destination.finish()
    if errors and failures:
        errors.tidy()
        print(f"{failures} of {len(videos)} videos failed; {errors.path} lists them.", file=sys.stderr)
    return 1 if failures else 0


def _caption_each(
    captioner: Any, videos: Iterable[str], args: argparse.Namespace, destination: Destination, errors: RowFile | None
) -> Iterator[tuple[str, Row]]:
    waiting: deque[tuple[str, float]] = deque()

    def readable() -> Iterator[SampledVideo]:
        for video in videos:
            try:
                destination.check(video)
                sampled = captioner.processor.read(video, args.num_frames)
            except ValueError as error:
                tqdm.write(f"error: {error}", file=sys.stderr)
                if errors:
                    errors.append({"file_name": describe(video), "error": str(error)})
            else:
                waiting.append((video, sampled.duration))
                yield sampled

    for (result,) in captioner(readable()):
        video, duration = waiting.popleft()
        caption = f"{args.prefix} {result['generated_text']}".strip()
        yield video, {"caption": caption, "score": round(result["score"], 3), "duration": round(duration, 3)}


def _expand(paths: list[str]) -> list[str]:
    """Each folder's videos, and anything else as it was given, once each."""
    videos: dict[str, None] = {}
    for path in paths:
        found = list(find_videos(path)) if os.path.isdir(path) else [path]  # noqa: PTH112 (Path("") is a folder)
        if not found:
            print(f"{path} holds no video files. To caption still images, name them.", file=sys.stderr)
        videos.update(dict.fromkeys(found))
    if not videos:
        raise ValueError("There is nothing to caption.")
    return list(videos)


def _format(args: argparse.Namespace, team: Team) -> str:
    chosen = args.format or (args.output.suffix.lower().lstrip(".") if args.output else "text")
    if args.output and (chosen not in TABLE_FORMATS or args.output.is_dir()):
        raise ValueError(f"--output {args.output} must be a .jsonl or .csv file. Redirect text or json with >.")
    if team.size > 1 and not args.output and chosen != "sidecar":
        raise ValueError("Several processes need --output or --format sidecar.")
    return chosen


def _destination(args: argparse.Namespace, origin: Row, with_names: bool) -> Destination:
    if args.format == "sidecar":
        return Sidecars(origin, args.overwrite)
    if args.output:
        return Table(args.output, args.format == "csv", origin, args.overwrite)
    return Terminal(args.format, with_names)


def _error_list(args: argparse.Namespace) -> RowFile | None:
    if args.errors:
        if args.output and args.errors.resolve() == args.output.resolve():
            raise ValueError("--errors and --output must be different files.")
        return RowFile(args.errors)
    if args.output:
        return RowFile(args.output.with_suffix(".errors.jsonl"))
    folders = [Path(path) for path in args.paths if Path(path).is_dir()]
    return RowFile(folders[0] / SIDECAR_ERRORS_NAME) if args.format == "sidecar" and folders else None


def _origin(args: argparse.Namespace, captioner: Any) -> Row:
    """What decides a caption besides the video. Weights are hashed, since a folder can be trained again."""
    model, weights = captioner.model, hashlib.sha256()
    for name, weight in model.state_dict().items():
        if model.config.self_contained or not is_backbone_weight(name):
            weights.update(weight.cpu().flatten().view(torch.uint8).numpy())
    name = BUNDLED_NAME if model.name_or_path == BUNDLED_MODEL else Path(model.name_or_path).resolve().name
    settings = {
        "style": args.style or DEFAULT_STYLE,
        "frames": args.num_frames or captioner.processor.num_frames,
        "beams": args.num_beams or model.generation_config.num_beams,
        "prefix": args.prefix,
    }
    return {
        "model": f"{name.lstrip('=+-@')}@{weights.hexdigest()[:8]}",
        "settings": ", ".join(f"{key}={value}" for key, value in settings.items() if value),
    }
