"""Running the pipeline over many files, so that a bad one fails alone."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from tqdm.auto import tqdm

from ..backends.request import Request
from ..reader import SampledVideo, open_video
from ..reader.folders import subtitles_beside
from ..reader.read_ahead import read_ahead
from ..reader.sources import describe
from .rows import Row

Outcome = Row | ValueError


def caption_each(
    captioner: Any, videos: Sequence[str], request: Request, args: argparse.Namespace, check: Callable[[str], None]
) -> Iterator[Outcome]:
    """For each video in order, its row or what went wrong. `check` may refuse a video before it is read."""
    if request.return_timestamps or request.use_speech or args.subtitles or args.subtitles_beside:
        return (_caption_alone(captioner, video, request, args, check) for video in videos)
    return _caption_in_batches(captioner, videos, request, args, check)


def _caption_in_batches(
    captioner: Any, videos: Sequence[str], request: Request, args: argparse.Namespace, check: Callable[[str], None]
) -> Iterator[Outcome]:
    """The files are read here and not by the pipeline, which would stop at the first bad one."""

    def read(video: str) -> SampledVideo | ValueError:
        try:
            check(video)
            return captioner.preprocess(video, request=request).video
        except ValueError as error:
            return ValueError(str(error))  # without the traceback, which holds the decoder's frames

    workers = args.num_workers if len(videos) > 1 else 0
    reads = read_ahead(read, videos, workers, max(workers, args.batch_size))
    while batch := list(islice(reads, args.batch_size)):
        results = iter(captioner([item for item in batch if isinstance(item, SampledVideo)], num_workers=0))
        for item in batch:
            yield _as_row(next(results)[0], item.duration, args.prefix) if isinstance(item, SampledVideo) else item


def _caption_alone(
    captioner: Any, video: str, request: Request, args: argparse.Namespace, check: Callable[[str], None]
) -> Outcome:
    try:
        check(video)
        with open_video(video) as opened:
            subtitles = subtitles_beside(video) if args.subtitles_beside else args.subtitles
            if args.subtitles_beside and not (subtitles or request.use_speech):
                tqdm.write(f"{describe(video)} has no subtitles beside it: captioning what is seen.", file=sys.stderr)
            return _as_row(captioner(opened, subtitles=subtitles)[0], opened.duration, args.prefix)
    except ValueError as error:
        return error


def _as_row(result: Row, duration: float, prefix: str) -> Row:
    caption = f"{prefix} {result.pop('generated_text')}".strip()
    return _rounded({"caption": caption, "score": result.pop("score"), "duration": duration, **result})


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return round(value, 3) if isinstance(value, float) else value
