"""Time the fast path beside the plain one and SmolVLM2-256M, on the same clips and cores, and score their captions.

python benchmarks/speed.py FOLDER [--sections cold warm generation sizes training captions scores]
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import torch
from speed_baselines import generation_steps, training_steps
from speed_videos import ENCODINGS, encoded_copy
from transformers import pipeline

from video_captioning import BUNDLED_MODEL
from video_captioning.annotations.captions import read_captions
from video_captioning.metrics.scoring import score_captions
from video_captioning.model.backbones import without_progress_bars
from video_captioning.reader.folders import find_videos

PEER = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
PATHS = {"fast": "Default", "plain": "`quantize=False`", "peer": "SmolVLM2-256M"}
STAGES = ("decode", "encode", "fuse", "generate")
REPEATS = 3


class Benchmark:
    """Each public method is a section, which prints a Markdown table."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.load = args, cache(self._load)
        self.videos = [str(path) for path in find_videos(args.folder)]
        self.timed = self.videos[: args.timed]

    def cold(self) -> None:
        """It runs first, because a child's peak memory starts at its parent's."""
        rows = {}
        for path in self.args.paths:
            options = {"fast": [], "plain": ["--no-quantize"], "peer": ["--dtype", "float32", "--style", "concise"]}
            model = ["--model", PEER if path == "peer" else self.args.model, "--device", self.args.device]
            command = [sys.executable, "-m", "video_captioning", "caption", *model, *options[path]]
            runs = [first_line([*command, video]) for video in self.timed[:REPEATS]]
            rows[path] = median(seconds for seconds, _ in runs), max(memory for _, memory in runs)
        peer_seconds, peer_memory = rows.get("peer", (float("nan"),) * 2)
        table(["Cold start", "First caption", "Share of the peer's", "Peak memory", "Share of the peer's"])
        for path, (seconds, memory) in rows.items():
            shares = f"{seconds / peer_seconds:.0%}", f"{memory / peer_memory:.0%}"
            row(PATHS[path], f"{seconds:.1f} s", shares[0], f"{memory / 1e6:.0f} MB", shares[1])

    def warm(self) -> None:
        rows = {}
        for path in self.args.paths:
            captioner = self.load(path)
            captioner(self.timed[0])
            with self._stages(captioner) as stages:
                alone = sum(self._seconds(partial(captioner, video)) for video in self.timed)
            together = self._seconds(partial(captioner, self.timed, batch_size=self.args.batch_size))
            rows[path] = [seconds / len(self.timed) for seconds in (alone, together, *map(stages.__getitem__, STAGES))]
        peer = rows.get("peer", [float("nan")] * 2)
        table(["Warm, ms a clip", "One clip", "Times the peer", "In a folder", "Times the peer", *STAGES])
        for path, (alone, together, *split) in rows.items():
            speeds = ms(alone), f"{peer[0] / alone:.1f}", ms(together), f"{peer[1] / together:.1f}"
            row(PATHS[path], *speeds, *map(ms, split))

    def generation(self) -> None:
        steps = generation_steps(self.load("fast"), self.timed)
        seconds = {name: self._median(step) / len(self.timed) for name, step in steps.items()}
        table(["Generation alone", "ms a caption", "Times stock"])
        for name, spent in seconds.items():
            row(name, ms(spent), f"{next(iter(seconds.values())) / spent:.1f}")

    def sizes(self) -> None:
        captioner, folder, smallest = self.load("fast"), self.args.output / "videos", None
        table(["10 s at 30 fps", "Mbit/s", "ms", "Of which decoding", "Times the small clip"])
        for name, encoding in ENCODINGS.items():
            video = encoded_copy(self.args.source or Path(self.videos[0]), encoding, folder)
            with self._stages(captioner) as stages:
                seconds = self._median(partial(captioner, video))
            smallest = smallest or seconds
            rate, decoding = video.stat().st_size * 8 / 10e6, stages["decode"] / (REPEATS + 1)
            row(name, f"{rate:.1f}", ms(seconds), ms(decoding), f"{seconds / smallest:.1f}")

    def training(self) -> None:
        references = dict(list(self._references().items())[: self.args.timed])
        count, steps = training_steps(self._load("fast"), self.args.folder, references)
        rates = {name: count / self._median(step) for name, step in steps.items()}
        table(["Training from cached features", "Captions a second", "Times the first"])
        for name, rate in rates.items():
            row(name, f"{rate:.1f}", f"{rate / next(iter(rates.values())):.1f}")

    def captions(self) -> None:
        """Writes files that `scores` and `video-captioning evaluate --predictions` read."""
        self.args.output.mkdir(parents=True, exist_ok=True)
        for path in self.args.paths:
            names = list(self._references())[: self.args.peer_limit if path == "peer" else self.args.limit]
            results = self.load(path)([self.args.folder / name for name in names], batch_size=self.args.batch_size)
            lines = [
                json.dumps({"file_name": name, "caption": result["generated_text"]}) + "\n"
                for name, (result,) in zip(names, results, strict=True)
            ]
            (self.args.output / f"{path}.jsonl").write_text("".join(lines))

    def scores(self) -> None:
        references = self._references()
        saved = {path: read_captions(self.args.output / f"{path}.jsonl", allow_empty=True) for path in self.args.paths}
        table(["Default against", "Clips", "Same words", "Metric", "Default", "Other", "Paired difference"])
        for other in [path for path in saved if path != "fast"]:
            names = [name for name in saved["fast"] if name in saved[other]]
            ours, theirs = ([saved[path][name][0] for name in names] for path in ("fast", other))
            same = sum(map(str.__eq__, ours, theirs, strict=True)) / len(names)
            truth = [references[name] for name in names]
            for metric, result in score_captions(ours, truth, ["cider_d", "identification"], baseline=theirs).items():
                assert result.baseline and result.difference
                figures = f"{result.score.value:.1f}", f"{result.baseline.value:.1f}", f"{result.difference:+.1f}"
                row(PATHS[other], str(len(names)), f"{same:.0%}", metric, *figures)

    def _references(self) -> dict[str, list[str]]:
        return read_captions(self.args.folder)

    def _load(self, path: str) -> Any:
        options = {"model": PEER, "style": "concise"} if path == "peer" else {"model": self.args.model}
        dtype = "bfloat16" if path == "peer" and self.args.device != "cpu" else "float32"
        options |= {"device": self.args.device, "dtype": dtype}
        with without_progress_bars():
            return pipeline("video-captioning", quantize=path == "fast", **options)

    def _now(self) -> float:
        if self.args.device.startswith("cuda"):
            torch.cuda.synchronize()
        return time.process_time() if self.args.cpu_time else time.perf_counter()

    def _seconds(self, work: Callable[[], Any]) -> float:
        start = self._now()
        work()
        return self._now() - start

    def _median(self, work: Callable[[], Any]) -> float:
        work()
        return median(self._seconds(work) for _ in range(REPEATS))

    @contextmanager
    def _stages(self, captioner: Any) -> Iterator[Any]:
        """Counts the seconds in each stage, less those in any stage inside it."""
        spent: Any = Counter()

        def timed(stage: str, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            start = self._now() - spent.total()
            result = method(*args, **kwargs)
            spent[stage] += self._now() - spent.total() - start
            return result

        if captioner.model.config.model_type == "smolvlm":
            inner = captioner.model.model
            parts = [(inner.vision_model, "forward"), (inner.connector, "forward"), (captioner.model, "generate")]
        else:
            model = captioner.backend.model
            parts = [(model, "encode_videos"), (model, "fuse_videos"), (model, "generate_with_confidence")]
        with ExitStack() as stack:
            for stage, (owner, name) in zip(STAGES, [(captioner, "preprocess"), *parts], strict=True):
                stack.enter_context(patch.object(owner, name, partial(timed, stage, getattr(owner, name))))
            yield spent


def first_line(command: Sequence[str]) -> tuple[float, int]:
    """The seconds until a command prints a line, and its peak resident bytes."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        line, seconds = process.stdout.readline(), time.perf_counter() - start
        _, status, usage = os.wait4(process.pid, 0)
    if status or not line:
        raise RuntimeError(f"{' '.join(command)} gave no caption.")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def table(columns: Sequence[str]) -> None:
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.0f}"


def main() -> None:
    sections = [name for name in vars(Benchmark) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("folder", type=Path, help="a folder of clips; training, captions and scores need its metadata file")
    add("--sections", nargs="+", choices=sections, default=sections)
    add("--paths", nargs="+", choices=PATHS, default=list(PATHS))
    add("--model", default=BUNDLED_MODEL)
    add("--device", default="cpu")
    add("--batch-size", type=int, default=8)
    add("--timed", type=int, default=8, help="how many clips to time (default: 8)")
    add("--limit", type=int, help="how many clips to caption and score (default: all)")
    add("--peer-limit", type=int, default=50, help="the same for SmolVLM2 (default: 50)")
    add("--source", type=Path, help="the clip to enlarge to 1080p and 4K (default: the folder's first)")
    add("--output", type=Path, default=Path("runs/speed"), help="for captions and enlarged clips")
    add("--cpu-time", action="store_true", help="count CPU time in the warm sections, on a busy machine")
    args = parser.parse_args()
    if "scores" in args.sections and "fast" not in args.paths:
        parser.error("scores compares the other paths with fast, so --paths must have it")
    benchmark = Benchmark(args)
    if not benchmark.timed:
        parser.error(f"{args.folder} holds no videos")
    print(
        f"{len(benchmark.timed)} clips on {args.device}, {torch.get_num_threads()} threads, torch {torch.__version__}"
    )
    for section in sections:
        if section in args.sections:
            getattr(benchmark, section)()


if __name__ == "__main__":
    main()
