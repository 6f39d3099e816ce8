"""Scores a set of captions on several metrics, alone or against a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

from . import bleu, cider, diversity, official, rouge
from .bootstrap import ClipStatistics, Estimate

METRICS = ("bleu_4", "meteor", "rouge_l", "cider_d", "spice", "identification", "similarity", "diversity")


@dataclass(frozen=True)
class MetricScore:
    """A metric's score and, with a baseline, the baseline's score and the paired difference, `score` minus it."""

    score: Estimate
    baseline: Estimate | None = None
    difference: Estimate | None = None


def check_metrics(metrics: Sequence[str]) -> None:
    """Raise `ValueError` for an unknown metric, and `ImportError` for one that is not installed."""
    for metric in metrics:
        if metric not in METRICS:
            raise ValueError(
                f"{metric!r} is not a metric for captions of whole clips; choose from {', '.join(METRICS)}."
            )
        if metric in official.FILES:
            official.find_program(metric)


def score_captions(
    predictions: Sequence[str],
    references: Sequence[Sequence[str]],
    metrics: Sequence[str],
    *,
    baseline: Sequence[str] | None = None,
    training_captions: Sequence[str] | None = None,
) -> dict[str, MetricScore]:
    """Score raw captions, one for each clip.

    Args:
        metrics: Names from `METRICS`. Each gives the figure of that name, except `diversity`, which gives
            `distinct`, `repetition` and, with `training_captions`, `copied`.
        baseline: Another system's captions for the same clips.
    """
    check_metrics(metrics)
    if not references or any(isinstance(captions, str) or not captions for captions in references):
        raise ValueError("references must hold a list of at least one caption for each clip.")
    for captions in (predictions, baseline):
        if captions is not None and len(captions) != len(references):
            raise ValueError(f"Got {len(captions)} captions for {len(references)} clips.")

    results: dict[str, MetricScore] = {}
    for metric in metrics:
        measured = _measure(metric, predictions, references, training_captions)
        others = None if baseline is None else _measure(metric, baseline, references, training_captions)
        results |= with_intervals(measured, others)
    return results


def with_intervals(
    measured: dict[str, ClipStatistics], baseline: dict[str, ClipStatistics] | None = None
) -> dict[str, MetricScore]:
    if baseline is None:
        return {name: MetricScore(statistics.estimate()) for name, statistics in measured.items()}
    return {
        name: MetricScore(statistics.estimate(), baseline[name].estimate(), statistics.difference_from(baseline[name]))
        for name, statistics in measured.items()
    }


def _measure(
    metric: str,
    predictions: Sequence[str],
    references: Sequence[Sequence[str]],
    training_captions: Sequence[str] | None,
) -> dict[str, ClipStatistics]:
    if metric == "diversity":
        figures = {"distinct": diversity.distinct(predictions), "repetition": diversity.repetition(predictions)}
        if training_captions is not None:
            figures["copied"] = diversity.copied(predictions, training_captions)
        return figures
    if metric in ("identification", "similarity"):
        from . import identification  # the only metrics that need torch

        measure = identification.measure if metric == "identification" else identification.measure_similarity
        return {metric: measure(predictions, references)}
    measure = {
        "bleu_4": bleu.measure,
        "meteor": official.meteor,
        "rouge_l": rouge.measure,
        "cider_d": cider.measure,
        "spice": official.spice,
    }[metric]
    return {metric: measure(predictions, references)}
