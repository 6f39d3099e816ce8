"""How often search finds the clip that a person described, and what a query costs on a large index.

python benchmarks/search.py recall FOLDER
python benchmarks/search.py speed CLIP
"""

import argparse
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from tqdm.auto import tqdm
from transformers import pipeline

from video_captioning import VideoIndex
from video_captioning.annotations.captions import read_captions
from video_captioning.events.scanning import Scan
from video_captioning.model.text_tower import SentenceEncoder
from video_captioning.reader import open_video
from video_captioning.reader.identity import SETTLING_SECONDS, file_stamp
from video_captioning.search.moments import moment_spans, skim
from video_captioning.search.store import FileRecord, Moments
from video_captioning.search.vectors import moment_vectors, query_vector
from video_captioning.text.cues import Cue

QUERY = "a dog on a beach"
REPEATS = 9


def recall_table(model: Any, scans: Sequence[Scan], embeds: Tensor) -> str:
    """The table of recalls for (clips, queries, size) embeddings. A tie counts against the right clip."""
    queries = query_vector(embeds.flatten(0, 1), model.text_mean)
    means = normalize(torch.stack([scan.mean(0, scan.duration) for scan in scans]), dim=-1).cpu().numpy()
    moments = [moment_vectors(model.tagger, scan, moment_spans(scan)).astype(np.float16) for scan in scans]
    rankings = {
        "Mean of a clip's frames": queries[:, :-1] @ means.T,
        "Search": np.stack([(queries @ vectors.T).max(axis=1) for vectors in moments], axis=1),
    }
    lines = ["| Ranking | Recall at 1 | Recall at 5 | Median rank |", "| --- | --- | --- | --- |"]
    for name, flat in rankings.items():
        scores = flat.reshape(len(scans), -1, len(scans))
        ranks = (scores >= np.einsum("cqc->cq", scores)[..., None]).sum(axis=-1)
        shares = [100 * (ranks <= depth).mean(axis=1) for depth in (1, 5)]
        cells = [f"{share.mean():.1f}% ± {1.96 * share.std() / len(share) ** 0.5:.1f}" for share in shares]
        lines.append(f"| {name} | {' | '.join(cells)} | {np.median(ranks):g} |")
    return "\n".join(lines)


def recall(captioner: Any, args: argparse.Namespace) -> None:
    """Print the table of recalls. Captions play no part in the ranking, so none are written."""
    references = dict(list(read_captions(args.folder).items())[: args.limit])
    worker, choices = captioner.backend, random.Random(0)
    scans = []
    for name in tqdm(references, "Encoding", disable=None):
        with open_video(args.folder / name) as opened:
            scans.append(skim(worker.model, worker.processor, opened))
    encode = SentenceEncoder(captioner.model.config, captioner.device)
    embeds = torch.stack([encode(choices.sample(captions, args.queries)) for captions in references.values()])
    print(f"{len(scans)} clips, {args.queries} queries for each\n\n{recall_table(worker.model, scans, embeds)}")


def speed(captioner: Any, args: argparse.Namespace) -> None:
    """Print the table of times, for an index of random vectors, which cost a query as much as real ones."""
    with TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.mp4") for number in range(args.files)]
        for file in files:
            file.touch()
        time.sleep(SETTLING_SECONDS)
        index, values = VideoIndex(folder, captioner, Path(folder, "index")), np.random.default_rng(0)
        cues = [Cue(0.0, 1.0, "A man is frying shrimp in a pan.")] * (args.moments // args.files)
        for file in files:
            vectors = values.random((len(cues), len(captioner.model.text_mean) + 1), np.float32) / 30
            index.store.add(file.name, FileRecord(file_stamp(file), file.name.encode()), Moments(cues, vectors))
        time.sleep(SETTLING_SECONDS)  # an index that has just changed is loaded again for each query
        steps: dict[str, Callable[[], object]] = {
            "Captioning one clip": lambda: captioner(args.clip),
            f"A query on {len(cues) * len(files):,} moments": lambda: index.search(QUERY),
            f"Checking {len(files):,} files for changes": index.update,
            "Loading the index, once": index.store.catalogue,
        }
        clock = time.process_time if args.cpu_time else time.perf_counter
        print("| Step | Milliseconds |\n| --- | --- |")
        for name, step in steps.items():
            print(f"| {name} | {1000 * _warm_seconds(step, clock):.0f} |")


def _warm_seconds(step: Callable[[], object], clock: Callable[[], float]) -> float:
    times = []
    for _ in range(1 + REPEATS):
        start = clock()
        step()
        times.append(clock() - start)
    return median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("recall")
    command.add_argument("folder", type=Path, help="a videofolder with several human captions for each clip")
    command.add_argument("--queries", type=int, default=2, help="captions of each clip to search for (default: 2)")
    command.add_argument("--limit", type=int, help="search only the first clips")
    command.set_defaults(run=recall)
    command = commands.add_parser("speed")
    command.add_argument("clip", type=Path, help="the clip to caption")
    command.add_argument("--moments", type=int, default=100_000)
    command.add_argument("--files", type=int, default=10_000)
    command.add_argument("--cpu-time", action="store_true", help="count processor time, for a busy machine")
    command.set_defaults(run=speed)
    args = parser.parse_args()
    args.run(pipeline("video-captioning"), args)


if __name__ == "__main__":
    main()
