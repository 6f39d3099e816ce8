"""Scores timed events and paragraphs on several metrics, alone or against a baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..text.cues import Cue
from . import bleu, cider, dense_captions, official, paragraph_scores, soda
from .bootstrap import ClipStatistics
from .event_matching import MatchedVideo, detection
from .scoring import MetricScore, with_intervals

DENSE_METRICS = (
    *("events", "dense_bleu_4", "dense_meteor", "dense_cider_d", "soda_c", "soda_cider"),
    *("paragraph_bleu_4", "paragraph_meteor", "paragraph_cider_d", "paragraph_repetition"),
)
METEOR_METRICS = ("dense_meteor", "soda_c", "paragraph_meteor")


@dataclass(frozen=True)
class Description:
    """What a system says about one video. With no paragraph, its sentences in order of time are the paragraph."""

    events: Sequence[Cue]
    paragraph: str | None = None


def check_dense_metrics(metrics: Sequence[str]) -> None:
    """Raise `ValueError` for an unknown metric, and `ImportError` for one that is not installed."""
    for metric in metrics:
        if metric not in DENSE_METRICS:
            raise ValueError(f"{metric!r} is not a metric for timed events; choose from {', '.join(DENSE_METRICS)}.")
        if metric in METEOR_METRICS:
            official.find_program("meteor", needed_by=metric)


def score_events(
    predictions: Sequence[Description],
    references: Sequence[Sequence[Sequence[Cue]]],
    metrics: Sequence[str],
    *,
    baseline: Sequence[Description] | None = None,
) -> dict[str, MetricScore]:
    """Score one description of each video.

    Args:
        references: For each video, each annotator's events.
        metrics: Names from `DENSE_METRICS`. Each gives the figure of that name, except `events`, which gives
            `precision`, `recall` and `f1`, and the same at each threshold, as in `f1@0.5`.
        baseline: Another system's descriptions of the same videos.
    """
    systems = [predictions] if baseline is None else [predictions, baseline]
    return with_intervals(*measure_events(systems, references, metrics))


def measure_events(
    systems: Sequence[Sequence[Description]], references: Sequence[Sequence[Sequence[Cue]]], metrics: Sequence[str]
) -> list[dict[str, ClipStatistics]]:
    """Each system's figures before any resampling. METEOR's program is started once for all of them."""
    check_dense_metrics(metrics)
    if not references or not all(
        video and all(cues and not isinstance(cues, Cue) for cues in video) for video in references
    ):
        raise ValueError("references must hold, for each video, a list of at least one event for each annotator.")
    matched = [_System(descriptions, references) for descriptions in systems]
    alignments = official.align(pair for system in matched for pair in system.meteor_pairs(metrics))
    return [
        {name: figure for metric in metrics for name, figure in system.measure(metric, alignments).items()}
        for system in matched
    ]


class _System:
    def __init__(self, descriptions: Sequence[Description], references: Sequence[Sequence[Sequence[Cue]]]) -> None:
        if len(descriptions) != len(references):
            raise ValueError(f"Got {len(descriptions)} predictions for {len(references)} videos.")
        self.videos = [MatchedVideo(said.events, notes) for said, notes in zip(descriptions, references, strict=True)]
        self.paragraphs = [
            paragraph_scores.joined(video.sentences) if said.paragraph is None else said.paragraph
            for said, video in zip(descriptions, self.videos, strict=True)
        ]
        self.paragraph_pairs = paragraph_scores.pairs(self.paragraphs, self.videos)

    def meteor_pairs(self, metrics: Sequence[str]) -> Iterator[official.Pair]:
        if "dense_meteor" in metrics:
            yield from dense_captions.meteor_pairs(self.videos)
        if "soda_c" in metrics:
            yield from soda.meteor_pairs(self.videos)
        if "paragraph_meteor" in metrics:
            yield from self.paragraph_pairs

    def measure(self, metric: str, alignments: official.Alignments) -> dict[str, ClipStatistics]:
        if metric == "events":
            return detection(self.videos)
        paragraphs, references = zip(*self.paragraph_pairs, strict=True)
        measures = {
            "dense_bleu_4": lambda: dense_captions.bleu_4(self.videos),
            "dense_meteor": lambda: dense_captions.meteor(self.videos, alignments),
            "dense_cider_d": lambda: dense_captions.cider_d(self.videos),
            "soda_c": lambda: soda.soda_c(self.videos, alignments),
            "soda_cider": lambda: soda.soda_cider(self.videos),
            "paragraph_bleu_4": lambda: bleu.measure(paragraphs, references),
            "paragraph_meteor": lambda: official.pooled_meteor(self.paragraph_pairs, alignments),
            "paragraph_cider_d": lambda: cider.measure(paragraphs, references),
            "paragraph_repetition": lambda: paragraph_scores.repetition(self.paragraphs),
        }
        return {metric: measures[metric]()}
