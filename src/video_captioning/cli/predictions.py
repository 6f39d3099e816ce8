"""Gets one prediction for each reference video, from a file or from a model."""

import argparse
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..annotations.captions import home_folder, read_captions
from ..annotations.files import find_video_files, match_ids
from ..jobs.rows import RowFile, write_whole
from ..metrics.dense_scoring import Description
from ..metrics.event_matching import MAX_EVENTS
from ..metrics.submissions import format_submission, parse_events, read_submission
from ..text.files import TextFileError
from .options import load_captioner, progress


def captions_from_file(path: Path, folder: Path, names: Sequence[str], by_id: bool) -> list[str]:
    """Exactly one caption for each name under `folder`. With `by_id`, folders and extensions need not agree."""
    captions = read_captions(path, split="all", allow_empty=True, videos=folder)
    # `caption --output` names a video from where that file is, which need not be where the references are.
    name_of_file, home = {(folder / name).resolve(): name for name in names}, home_folder(path)
    for spelling in sorted(captions.keys() - set(names)):
        if name := name_of_file.get((home / spelling).resolve()):
            captions.setdefault(name, []).extend(captions.pop(spelling))
    if by_id:
        ids = {Path(name).stem: name for name in names}
        for video_id, spelling in match_ids(ids, captions).items():
            captions[ids[video_id]] = captions.pop(spelling)
    unknown = sorted(captions.keys() - set(names))
    if missing := [name for name in names if name not in captions]:
        hint = f"; it has predictions for other names: {_some(unknown)}" if unknown else ""
        raise TextFileError(path, f"no prediction for {len(missing)} of {len(names)} clips: {_some(missing)}{hint}")
    if duplicated := [name for name in names if len(captions[name]) > 1]:
        raise TextFileError(path, f"more than one prediction for {_some(duplicated)}; keep one for each clip")
    _note(f"Not scored: {path} has clips without references", unknown)
    return [captions[name][0] for name in names]


def events_from_file(path: Path, ids: Sequence[str]) -> list[Description]:
    """The events of each id. As in the official script, a video that the file leaves out has none, and scores 0."""
    descriptions = read_submission(path)
    spellings = match_ids(ids, descriptions)
    unknown = sorted(descriptions.keys() - set(spellings.values()))
    if not spellings:
        hint = f"; it has predictions for {_some(unknown)}" if unknown else ""
        raise TextFileError(path, f"no prediction for any of the videos, such as {ids[0]}{hint}")
    found = {video_id: descriptions[spelling] for video_id, spelling in spellings.items()}
    _note(f"Not scored: {path} has videos without references", unknown)
    _note(f"Scored as 0: {path} has no prediction for", [video_id for video_id in ids if video_id not in found])
    backwards = [name for name, said in found.items() if any(cue.end < cue.start for cue in said.events)]
    _note(f"Matching nothing: {path} has events that end before they start, in", backwards)
    crowded = [name for name, said in found.items() if len(said.events) > MAX_EVENTS]
    _note(f"Not scored: {path} has events past the first {MAX_EVENTS}, in", crowded)
    return [found.get(video_id, Description([])) for video_id in ids]


def captions_from_model(args: argparse.Namespace, folder: Path, names: Sequence[str], by_id: bool) -> list[str]:
    if by_id:
        found = find_video_files(folder, (Path(name).stem for name in names))
        files = {name: found[Path(name).stem] for name in names if Path(name).stem in found}
    else:
        files = {name: folder / name for name in names if (folder / name).is_file()}
    saved = RowFile(args.save_predictions) if args.save_predictions else None
    captions = []
    try:
        for name, result in _run_model(args, folder, names, files):
            captions.append(result["generated_text"])
            if saved:
                saved.append({"file_name": name, "caption": captions[-1], "score": result.get("score")})
    finally:
        if saved and captions:
            saved.tidy()
    return captions


def events_from_model(args: argparse.Namespace, annotations: Path, ids: Sequence[str]) -> list[Description]:
    folder = args.videos or annotations.parent
    results = {}
    try:
        for video_id, result in _run_model(args, folder, ids, find_video_files(folder, ids), return_timestamps=True):
            results[video_id] = result
    finally:  # a failure on one video keeps the results before it
        if args.save_predictions and results:
            write_whole(args.save_predictions, [format_submission(results, args.model)])
    return [Description(parse_events(result["chunks"]), result["generated_text"]) for result in results.values()]


def _run_model(
    args: argparse.Namespace, folder: Path, names: Sequence[str], files: Mapping[str, Path], **options: Any
) -> Iterator[tuple[str, dict[str, Any]]]:
    if missing := [name for name in names if name not in files]:
        raise TextFileError(folder, f"{len(missing)} of {len(names)} videos are missing: {_some(missing)}")
    if output := args.save_predictions:
        if output.exists():
            raise ValueError(f"--save-predictions would overwrite {output}; choose another file.")
        if not output.parent.is_dir():
            raise ValueError(f"--save-predictions: the folder {output.parent} does not exist.")
    results = load_captioner(args)(progress([files[name] for name in names]), **options)
    return ((name, best) for name, (best, *_) in zip(names, results, strict=True))


def _note(message: str, names: Sequence[str]) -> None:
    if names:
        print(f"{message}: {_some(names)}", file=sys.stderr)


def _some(names: Sequence[str], limit: int = 3) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")
