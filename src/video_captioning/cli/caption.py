"""`video-captioning caption`: say what happens in each video, from one file to a whole tree."""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from ..backends.request import Request
from ..jobs.destinations import Destination, Document, Sidecars, Table, Terminal
from ..jobs.documents import TIMED_FORMATS, printable
from ..jobs.processes import Team
from ..jobs.provenance import describe_origin, extra_columns
from ..jobs.rows import Row, RowFile
from ..jobs.sheet_files import SheetFiles
from ..reader.folders import find_videos, subtitles_beside
from ..reader.read_ahead import DEFAULT_WORKERS
from ..reader.sources import describe
from ..text.subtitles import one_line, read_subtitles
from .options import (
    EVENT_OPTIONS,
    add_model_arguments,
    load_captioner,
    pipeline_options,
    positive_integer,
    progress,
    valid_text,
)

TABLE_FORMATS = ("jsonl", "csv")
SIDECAR_ERRORS_NAME = "captions.errors.jsonl"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="a video, an image, a folder or an http(s) URL")
    add(
        "--format",
        choices=("text", "json", *TABLE_FORMATS, "sidecar", *TIMED_FORMATS),
        help="sidecar writes clip.txt beside each clip (default: by --output's extension, or text)",
    )
    add("--output", type=Path, metavar="FILE", help="a table to write or continue, or one video's subtitles")
    add("--prefix", type=valid_text, default="", metavar="TEXT", help="a trigger word to put before each caption")
    add("--overwrite", action="store_true", help="replace captions that this run would not write")
    add("--errors", type=Path, metavar="FILE", help="where to list unreadable files, as JSON Lines")
    add("--num-workers", type=positive_integer, default=DEFAULT_WORKERS, metavar="N", help="threads that read ahead")

    add = parser.add_argument_group("more than a caption").add_argument
    add("--timestamps", dest="return_timestamps", action="store_true", help="timed events and a paragraph")
    add("--boxes", dest="return_boxes", action="store_true", help="where and when each named thing is seen")
    add("--return-triplet", action="store_true", help="the subject, verb and object")
    add("--contact-sheet", type=Path, metavar="PATH", help="save the evidence as a picture, or in a folder")

    add = parser.add_mutually_exclusive_group().add_argument
    add("--subtitles", type=Path, metavar="FILE", help="an SRT or VTT file of what is said in the one video")
    add("--subtitles-beside", action="store_true", help="take what is said from clip.srt or clip.vtt")
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    """Write each caption as it is ready. A file that cannot be read is reported, and the others go on."""
    team, videos = Team(), _expand(args.paths)
    _settle(args, team, is_single=videos == args.paths[:1])
    request = Request.from_options(pipeline_options(args))
    captioner = load_captioner(args)
    is_recorded = args.output or args.contact_sheet or args.beside or args.format in ("json", *TABLE_FORMATS)
    origin = describe_origin(args, request, captioner) if is_recorded else {}
    destination, errors = _destination(args, request, origin, videos), _error_list(args)
    sheets = SheetFiles(args.contact_sheet, origin, args.overwrite) if args.contact_sheet else None

    def plan() -> list[str]:
        if errors and any("error" not in row for row in errors):
            raise ValueError(f"{errors.path} is not a list of errors. Choose another file with --errors.")
        pending = destination.plan(videos)
        if sheets:
            sheets.plan(videos, pending)
        if errors:
            errors.path.unlink(missing_ok=True)  # every file that failed is tried again
        if len(pending) < len(videos):
            print(f"Keeping the captions of {len(videos) - len(pending)} of {len(videos)} videos.", file=sys.stderr)
        return pending

    share, failures = team.share(plan), 0
    for video, outcome in progress(_caption_each(captioner, share, args, destination), team.is_leader, len(share)):
        with tqdm.external_write_mode():
            if "error" in outcome:
                failures += 1
                _report(video, outcome["error"], errors)
                continue
            if sheets:
                outcome["contact_sheet"] = sheets.save(video, outcome["contact_sheet"])
            destination.write(video, outcome | origin)
    failures = team.total(failures)
    if not team.is_leader:
        return 0  # a launcher stops every process as soon as one fails
    destination.finish()
    if errors and failures:
        errors.tidy()
        print(f"{failures} of {len(videos)} videos failed; {errors.path} lists them.", file=sys.stderr)
    return 1 if failures else 0


def _caption_each(
    captioner: Any, videos: list[str], args: argparse.Namespace, destination: Destination
) -> Iterator[tuple[str, Row]]:
    """Each video with its row, which has only an "error" if it failed."""
    storable = []
    for video in videos:
        try:
            destination.check(video)
            storable.append(video)
        except ValueError as error:
            yield video, {"error": str(error)}
    results = captioner(iter(storable), num_workers=args.num_workers, return_duration=True, return_errors=True)
    for video, (result, *_) in zip(storable, results, strict=True):
        if "error" in result:
            yield video, result
            continue
        if args.subtitles_beside and not (args.use_speech or subtitles_beside(video)):
            note = f"{printable(describe(video))} has no subtitles beside it: captioning what is seen."
            tqdm.write(note, file=sys.stderr)
        yield video, _rounded({"caption": f"{args.prefix} {result.pop('generated_text')}".strip(), **result})


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return round(value, 3) if isinstance(value, float) else value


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


def _settle(args: argparse.Namespace, team: Team, is_single: bool) -> None:
    """Fill in what the options imply, and refuse those that do not go together, before the model loads."""
    extension = args.output.suffix.lower().lstrip(".") if args.output else "text"
    args.format = args.format or extension
    is_timed = args.format in TIMED_FORMATS
    args.beside = args.format == "sidecar" or (is_timed and not is_single)
    args.return_timestamps |= is_timed or any(getattr(args, name) is not None for name in EVENT_OPTIONS)
    args.return_contact_sheet = args.contact_sheet is not None
    args.device, args.prefix = team.own_device(args.device), one_line(args.prefix)

    if args.output and is_timed and not is_single:
        raise ValueError(f"With several videos, --format {args.format} writes beside each. Leave out --output.")
    if args.output and (args.format not in (*TABLE_FORMATS, *TIMED_FORMATS) or args.output.is_dir()):
        raise ValueError(
            f"--output {args.output} must be a .jsonl, .csv, .vtt or .srt file, or go with --format chapters. "
            "Redirect --format text or json with >."
        )
    if extension in (*TABLE_FORMATS, *TIMED_FORMATS) and extension != args.format:
        raise ValueError(f"--format {args.format} does not go in {args.output}, which would be read as {extension}.")
    if team.size > 1 and not args.output and not args.beside:
        raise ValueError("Several processes need --output or --format sidecar.")
    if (is_timed or args.beside) and (args.return_boxes or args.return_triplet):
        raise ValueError(f"--format {args.format} has no place for boxes or triplets. Use text, json, jsonl or csv.")
    if is_timed and args.prefix:
        raise ValueError(f"--prefix goes before a whole video's caption, which --format {args.format} does not have.")
    if args.subtitles:
        if not is_single:
            raise ValueError("--subtitles belongs to one video. For several, use --subtitles-beside.")
        read_subtitles(args.subtitles)
    subtitles = subtitles_beside(args.paths[0]) if args.subtitles_beside and is_single else args.subtitles
    outputs = {"--output": args.output, "--errors": args.errors, "--contact-sheet": args.contact_sheet}
    _check_outputs(outputs, [*args.paths, subtitles])


def _check_outputs(outputs: dict[str, Path | None], inputs: list[str | Path | None]) -> None:
    """Not even --overwrite lets an output replace an input, another output, a device or a pipe."""
    taken = {os.path.realpath(path): "an input" for path in inputs if path}
    for option, path in outputs.items():
        if path is None or (path.is_dir() and option == "--contact-sheet"):
            continue
        # /dev/stdout leads to an ordinary file when it is redirected.
        if (path.exists() and not path.is_file()) or path.parent == Path("/dev"):
            raise ValueError(f"{option} {path} must be an ordinary file. Leave it out, and redirect with > or 2>.")
        if taken.setdefault(os.path.realpath(path), option) != option:
            raise ValueError(f"{option} and {taken[os.path.realpath(path)]} must be different files.")


def _destination(args: argparse.Namespace, request: Request, origin: Row, videos: list[str]) -> Destination:
    if args.beside:
        return Sidecars(args.format, origin, args.overwrite)
    if args.output and args.format in TIMED_FORMATS:
        return Document(args.output, args.format, args.overwrite)
    if args.output:
        return Table(RowFile(args.output, args.format == "csv", extra_columns(request)), origin, args.overwrite)
    return Terminal(args.format, videos != args.paths[:1], extra_columns(request))


def _error_list(args: argparse.Namespace) -> RowFile | None:
    if args.errors:
        return RowFile(args.errors)
    if args.output and args.format in TABLE_FORMATS:
        return RowFile(args.output.with_suffix(".errors.jsonl"))
    folders = [Path(path) for path in args.paths if Path(path).is_dir()]
    return RowFile(folders[0] / SIDECAR_ERRORS_NAME) if args.beside and folders else None


def _report(video: str, error: str, errors: RowFile | None) -> None:
    name = describe(video)
    message = error if name in error or repr(name) in error else f"{name}: {error}"
    print(f"error: {printable(message)}", file=sys.stderr)
    if errors:
        errors.append({"file_name": name, "error": message})
