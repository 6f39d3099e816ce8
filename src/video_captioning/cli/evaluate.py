"""`video-captioning evaluate`: score a model or a predictions file against human captions."""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from ..annotations import AnnotationError, find_metadata, read_captions
from ..metrics.bootstrap import Estimate
from ..metrics.scoring import METRICS, Result, check_metrics, score_captions
from .options import add_model_arguments, caption_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="a videofolder, or its metadata file")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--predictions", type=Path, metavar="FILE", help="score this file instead of running a model")
    source.add_argument("--save-predictions", type=Path, metavar="FILE", help="write the captions as JSON Lines")
    parser.add_argument("--baseline", type=Path, metavar="FILE", help="predictions to compare with, clip by clip")
    parser.add_argument("--training-captions", type=Path, metavar="PATH", help="report the share copied from these")
    parser.add_argument(
        "--metrics", nargs="+", choices=METRICS, metavar="NAME", help=f"{', '.join(METRICS)} (default: all installed)"
    )
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    # Everything that can be checked is checked before the slow step, captioning.
    references = read_captions(args.data)
    names = list(references)
    baseline = _read_predictions(args.baseline, names) if args.baseline else None
    training_captions = None
    if args.training_captions:
        training_captions = [text for texts in read_captions(args.training_captions).values() for text in texts]
    metrics = args.metrics or _installed_metrics()
    check_metrics(metrics)

    predictions = _read_predictions(args.predictions, names) if args.predictions else _predict(args, names)
    results = score_captions(
        predictions, list(references.values()), metrics, baseline=baseline, training_captions=training_captions
    )
    print(_as_json(results, len(names)) if args.format == "json" else _as_table(results, len(names)))
    return 0


def _installed_metrics() -> list[str]:
    installed = []
    for metric in METRICS:
        try:
            check_metrics([metric])
        except ImportError as error:
            print(f"Skipped: {error}", file=sys.stderr)
        else:
            installed.append(metric)
    return installed


def _read_predictions(path: Path, names: Sequence[str]) -> list[str]:
    """Return exactly one caption for each name."""
    captions = read_captions(path, allow_empty=True)
    unknown = sorted(captions.keys() - set(names))
    if missing := [name for name in names if name not in captions]:
        hint = f"; it has predictions for other names: {_some(unknown)}" if unknown else ""
        raise AnnotationError(path, f"no prediction for {len(missing)} of {len(names)} clips: {_some(missing)}{hint}")
    if duplicated := [name for name in names if len(captions[name]) > 1]:
        raise AnnotationError(path, f"more than one prediction for {_some(duplicated)}; keep one for each clip")
    if unknown:
        print(f"Not scored: {path} has clips without references: {_some(unknown)}", file=sys.stderr)
    return [captions[name][0] for name in names]


def _predict(args: argparse.Namespace, names: Sequence[str]) -> list[str]:
    metadata = find_metadata(args.data)
    if missing := [name for name in names if not (metadata.parent / name).is_file()]:
        raise AnnotationError(metadata, f"{len(missing)} of {len(names)} videos are missing: {_some(missing)}")
    output = args.save_predictions
    if output and output.exists():
        raise ValueError(f"--save-predictions would overwrite {output}; choose another file.")

    predictions: list[str] = []
    for name, (best, *_) in zip(names, caption_files(args, [metadata.parent / name for name in names]), strict=True):
        if output:
            with output.open("a", encoding="utf-8") as file:  # row by row, so that a later failure loses nothing
                row = {"file_name": name, "caption": best["generated_text"], "score": best["score"]}
                print(json.dumps(row, ensure_ascii=False), file=file)
        predictions.append(best["generated_text"])
    return predictions


def _some(names: Sequence[str], limit: int = 3) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def _columns(result: Result) -> dict[str, Estimate]:
    return {column: estimate for column, estimate in vars(result).items() if estimate is not None}


def _as_json(results: dict[str, Result], clip_count: int) -> str:
    figures = {
        name: {column: asdict(estimate) for column, estimate in _columns(result).items()}
        for name, result in results.items()
    }
    return json.dumps({"clips": clip_count, "metrics": figures}, indent=2)


def _as_table(results: dict[str, Result], clip_count: int) -> str:
    rows = [["metric", *_columns(next(iter(results.values())))]]
    for name, result in results.items():
        rows.append([name, *(_cell(estimate, column) for column, estimate in _columns(result).items())])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, f"Clips: {clip_count}. Brackets hold 95% bootstrap intervals."])


def _cell(estimate: Estimate, column: str) -> str:
    style = "+.1f" if column == "difference" else ".1f"
    return f"{estimate.value:{style}} [{estimate.low:{style}}, {estimate.high:{style}}]"
