"""`video-captioning evaluate`: score a model or a predictions file against human captions or timed events."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from ..annotations.benchmarks import is_benchmark_file
from ..annotations.captions import find_metadata, home_folder, read_captions
from ..annotations.splits import ids_in_split
from ..annotations.timed import is_timed_file, read_annotation_sets
from ..metrics.bootstrap import Estimate
from ..metrics.dense_scoring import DENSE_METRICS, check_dense_metrics, score_events
from ..metrics.scoring import METRICS, MetricScore, check_metrics, score_captions
from ..text.cues import Cue
from ..text.files import TextFileError
from .options import add_model_arguments
from .predictions import captions_from_file, captions_from_model, events_from_file, events_from_model

# Scores one system's predictions on the metrics that it is given.
type Scorer = Callable[[Sequence[str]], dict[str, MetricScore]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        type=Path,
        nargs="+",
        metavar="DATA",
        help="a folder of captioned videos, a caption file, or timed events",
    )
    parser.add_argument("--split", metavar="NAME", help="such as validation, test or all, where DATA has several")
    parser.add_argument("--videos", type=Path, metavar="DIR", help="where the videos are (default: with DATA)")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--predictions", type=Path, metavar="FILE", help="score this file instead of running a model")
    source.add_argument(
        "--save-predictions", type=Path, metavar="FILE", help="write captions as JSON Lines, or events as JSON"
    )
    parser.add_argument("--baseline", type=Path, metavar="FILE", help="predictions to compare with, clip by clip")
    parser.add_argument("--training-captions", type=Path, metavar="PATH", help="report the share copied from these")
    parser.add_argument(
        "--metrics",
        nargs="+",
        choices=METRICS + DENSE_METRICS,
        metavar="NAME",
        help=f"for captions: {', '.join(METRICS)}; for events: {', '.join(DENSE_METRICS)} (default: all installed)",
    )
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    # Everything that can be checked is checked before the slow step, captioning.
    paths = [find_metadata(path) for path in args.data]
    if is_timed := any(map(is_timed_file, paths)):
        score, metrics, count = _prepare_events(args, paths)
    elif len(paths) == 1:
        score, metrics, count = _prepare_captions(args, paths[0])
    else:
        raise ValueError("Only timed events can have several reference files; join the caption files into one.")
    results, is_complete = _score_what_runs(score, metrics)
    print(as_json(results, count) if args.format == "json" else as_table(results, count, 2 if is_timed else 1))
    return 1 if args.metrics and not is_complete else 0


def _score_what_runs(score: Scorer, metrics: Sequence[str]) -> tuple[dict[str, MetricScore], bool]:
    """The scores, and whether they are all there. A metric whose program or download fails costs only itself."""
    try:
        return score(metrics), True  # together, the metrics that need METEOR start it once
    except OSError:
        if len(metrics) == 1:
            raise
    results: dict[str, MetricScore] = {}
    is_complete = True
    for metric in metrics:
        try:
            results |= score([metric])
        except OSError as error:
            print(f"Skipped: {metric} failed: {error}", file=sys.stderr)
            is_complete = False
    if not results:
        raise OSError("None of the metrics could be computed.")
    return results, is_complete


def _prepare_captions(args: argparse.Namespace, path: Path) -> tuple[Scorer, Sequence[str], int]:
    references = read_captions(path, split=args.split, videos=args.videos)
    folder, names, by_id = args.videos or home_folder(path), list(references), is_benchmark_file(path)
    baseline = captions_from_file(args.baseline, folder, names, by_id) if args.baseline else None
    training_captions = None
    if args.training_captions:
        by_clip = read_captions(args.training_captions, split="train")
        training_captions = [text for texts in by_clip.values() for text in texts]
    metrics = _checked_metrics(args.metrics, METRICS, check_metrics)

    if args.predictions:
        predictions = captions_from_file(args.predictions, folder, names, by_id)
    else:
        predictions = captions_from_model(args, folder, names, by_id)
    score = partial(
        score_captions, predictions, list(references.values()), baseline=baseline, training_captions=training_captions
    )
    return score, metrics, len(names)


def _prepare_events(args: argparse.Namespace, paths: Sequence[Path]) -> tuple[Scorer, Sequence[str], int]:
    if args.training_captions:
        raise ValueError("--training-captions goes with captions of whole clips, not with timed events.")
    references = _read_events(paths, args.split)
    ids = list(references)
    baseline = events_from_file(args.baseline, ids) if args.baseline else None
    metrics = _checked_metrics(args.metrics, DENSE_METRICS, check_dense_metrics)

    predictions = (
        events_from_file(args.predictions, ids) if args.predictions else events_from_model(args, paths[0], ids)
    )
    return partial(score_events, predictions, list(references.values()), baseline=baseline), metrics, len(ids)


def _read_events(paths: Sequence[Path], split: str | None) -> dict[str, list[list[Cue]]]:
    """Each annotator's events for each video that has any."""
    references: dict[str, list[list[Cue]]] = {}
    for path in paths:
        videos = read_annotation_sets(path)
        for video_id in ids_in_split(path, {name: first.subset for name, (first, *_) in videos.items()}, split):
            if annotators := [annotation.events for annotation in videos[video_id] if annotation.events]:
                references.setdefault(video_id, []).extend(annotators)
    if not references:
        raise TextFileError(paths[0], "the videos have no events to score against")
    return references


def _checked_metrics(
    chosen: Sequence[str] | None, known: Sequence[str], check: Callable[[Sequence[str]], None]
) -> Sequence[str]:
    """The chosen metrics, or else all that are installed."""
    if chosen:
        check(chosen)
        return chosen
    installed = []
    for metric in known:
        try:
            check([metric])
        except ImportError as error:
            print(f"Skipped: {error}", file=sys.stderr)
        else:
            installed.append(metric)
    return installed


def as_json(results: dict[str, MetricScore], clip_count: int) -> str:
    figures = {
        name: {column: asdict(estimate) for column, estimate in _columns(result).items()}
        for name, result in results.items()
    }
    return json.dumps({"clips": clip_count, "metrics": figures}, indent=2)


def as_table(results: dict[str, MetricScore], clip_count: int, decimals: int) -> str:
    rows = [["metric", *_columns(next(iter(results.values())))]]
    for name, result in results.items():
        rows.append([name, *(_cell(estimate, column, decimals) for column, estimate in _columns(result).items())])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join([*lines, f"Clips: {clip_count}. Brackets hold 95% bootstrap intervals."])


def _columns(result: MetricScore) -> dict[str, Estimate]:
    return {column: estimate for column, estimate in vars(result).items() if estimate is not None}


def _cell(estimate: Estimate, column: str, decimals: int) -> str:
    style = f"{'+' if column == 'difference' else ''}.{decimals}f"
    return format(estimate, style)
