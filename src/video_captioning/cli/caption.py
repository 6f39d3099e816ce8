"""`video-captioning caption`: say what happens in each video, from one file to a whole tree."""

import argparse
import os
from pathlib import Path

from ..backends.request import Request
from ..jobs.destinations import Destination, Terminal
from ..jobs.documents import TIMED_FORMATS
from ..jobs.ledger import Overwrite, ReplacementRule
from ..jobs.processes import ProcessGroup
from ..jobs.provenance import Provenance, extra_columns
from ..jobs.rows import RowFile
from ..jobs.running import CaptionJob, ErrorList, list_videos
from ..jobs.sheet_files import SheetFiles
from ..jobs.sidecars import Document, Sidecars
from ..jobs.table import Table
from ..reader.companions import subtitles_beside
from ..reader.read_ahead import DEFAULT_WORKERS
from ..speech import DEFAULT_SPEECH_MODEL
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
    add("--overwrite", action="store_true", help="replace the captions of another model or other settings")
    add("--overwrite-typed", action="store_true", help="also replace captions that people typed or corrected")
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
    group = ProcessGroup()
    videos = list_videos(args.paths, is_quiet=not group.is_leader)
    is_single = videos == args.paths[:1]
    _settle(args, group, is_single)
    request = Request.from_options(pipeline_options(args))
    captioner, rule = load_captioner(args), None
    if args.output or args.contact_sheet or args.beside or args.format in ("json", *TABLE_FORMATS):
        provenance = Provenance.of(captioner, request, args.prefix, args.speech_model or DEFAULT_SPEECH_MODEL)
        overwrite = Overwrite.TYPED if args.overwrite_typed else Overwrite(args.overwrite)
        rule = ReplacementRule(provenance, overwrite, request.subtitles_beside)
    job = CaptionJob(
        captioner,
        _destination(args, extra_columns(request), rule, is_single),
        ErrorList(_errors_path(args)),
        group,
        rule,
        SheetFiles(args.contact_sheet, rule.provenance, bool(rule.overwrite)) if rule and args.contact_sheet else None,
        args.prefix,
        expects_subtitles=request.subtitles_beside and not request.use_speech,
        progress=lambda outcomes, total: progress(outcomes, group.is_leader, total),
    )
    failures = job.run(videos, num_workers=args.num_workers)
    return 1 if failures and group.is_leader else 0  # a launcher stops every process as soon as one fails


def _settle(args: argparse.Namespace, group: ProcessGroup, is_single: bool) -> None:
    """Fill in what the options imply, and refuse those that do not go together, before the model loads."""
    extension = args.output.suffix.lower().lstrip(".") if args.output else "text"
    args.format = args.format or extension
    is_timed = args.format in TIMED_FORMATS
    args.beside = args.format == "sidecar" or (is_timed and not is_single)
    args.return_timestamps |= is_timed or any(getattr(args, name) is not None for name in EVENT_OPTIONS)
    args.return_contact_sheet = args.contact_sheet is not None
    args.device, args.prefix = group.own_device(args.device), one_line(args.prefix)

    if args.output and is_timed and not is_single:
        raise ValueError(f"With several videos, --format {args.format} writes beside each. Leave out --output.")
    if args.output and (args.format not in (*TABLE_FORMATS, *TIMED_FORMATS) or args.output.is_dir()):
        raise ValueError(
            f"--output {args.output} must be a .jsonl, .csv, .vtt or .srt file, or go with --format chapters. "
            "Redirect --format text or json with >."
        )
    if extension in (*TABLE_FORMATS, *TIMED_FORMATS) and extension != args.format:
        raise ValueError(f"--format {args.format} does not go in {args.output}, which would be read as {extension}.")
    if group.size > 1 and not args.output and not args.beside:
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
    """Refuse an output that would replace an input, another output, a device or a pipe, even with --overwrite."""
    taken = {os.path.realpath(path): "an input" for path in inputs if path}
    for option, path in outputs.items():
        if path is None or (path.is_dir() and option == "--contact-sheet"):
            continue
        # /dev/stdout leads to an ordinary file when it is redirected.
        if (path.exists() and not path.is_file()) or path.parent == Path("/dev"):
            raise ValueError(f"{option} {path} must be an ordinary file. Leave it out, and redirect with > or 2>.")
        if taken.setdefault(os.path.realpath(path), option) != option:
            raise ValueError(f"{option} and {taken[os.path.realpath(path)]} must be different files.")


def _destination(
    args: argparse.Namespace, columns: list[str], rule: ReplacementRule | None, is_single: bool
) -> Destination:
    if rule and args.beside:
        return Sidecars(args.format, rule)
    if rule and args.output and args.format in TIMED_FORMATS:
        return Document(args.output, args.format, rule)
    if rule and args.output:
        return Table(RowFile(args.output, args.format == "csv", columns), rule)
    return Terminal(args.format, not is_single, columns)


def _errors_path(args: argparse.Namespace) -> Path | None:
    if args.errors:
        return args.errors
    if args.output and args.format in TABLE_FORMATS:
        return args.output.with_suffix(".errors.jsonl")
    folders = [Path(path) for path in args.paths if Path(path).is_dir()]
    return folders[0] / SIDECAR_ERRORS_NAME if args.beside and folders else None
