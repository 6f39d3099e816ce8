"""The caption and event metrics as an `evaluate` module; the config name chooses the metric.

`evaluate.load` copies this file out of the package, so its imports must be absolute.
"""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate

from video_captioning.metrics.dense_scoring import DENSE_METRICS, Description, check_dense_metrics, score_events
from video_captioning.metrics.scoring import METRICS, check_metrics, score_captions
from video_captioning.metrics.submissions import parse_events


class CaptionMetric(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        said = datasets.Value("string")
        inputs = "predictions: one raw caption a clip. references: a list of raw captions a clip."
        if self.config_name in DENSE_METRICS:
            check_dense_metrics([self.config_name])
            said = datasets.List({"timestamp": datasets.List(datasets.Value("float64")), "text": said})
            inputs = "predictions: a list of chunks a video. references: for each video, each annotator's chunks."
        elif self.config_name in METRICS:
            check_metrics([self.config_name])
        else:
            raise ValueError(f"Unknown metric {self.config_name!r}; choose from {', '.join(METRICS + DENSE_METRICS)}.")
        return evaluate.MetricInfo(
            description="A caption metric on the 0-100 scale, with a 95% bootstrap interval over videos.",
            citation="",
            inputs_description=inputs,
            features=datasets.Features({"predictions": said, "references": datasets.List(said)}),
        )

    def add(self, *, prediction: Any, reference: Any) -> None:
        """Add one video."""
        self.add_batch(predictions=[prediction], references=[reference])

    def add_batch(self, *, predictions: Any, references: Any) -> None:
        """Add several videos. Chunks may have other keys, such as the pipeline's score."""
        if self.config_name in DENSE_METRICS:
            predictions = list(map(_plain_chunks, predictions))
            references = [list(map(_plain_chunks, annotators)) for annotators in references]
        super().add_batch(predictions=predictions, references=references)

    def _compute(
        self,
        predictions: list[Any],
        references: list[list[Any]],
        training_captions: Sequence[str] | None = None,
        paragraphs: Sequence[str | None] | None = None,
    ) -> dict[str, Any]:
        if self.config_name in DENSE_METRICS:
            pairs = zip(predictions, paragraphs or [None] * len(predictions), strict=True)
            descriptions = [Description(parse_events(chunks), paragraph) for chunks, paragraph in pairs]
            annotators = [list(map(parse_events, video)) for video in references]
            results = score_events(descriptions, annotators, [self.config_name])
        else:
            results = score_captions(predictions, references, [self.config_name], training_captions=training_captions)
        output: dict[str, Any] = {}
        for name, result in results.items():
            output[name] = result.score.value
            output[f"{name}_interval"] = (result.score.low, result.score.high)
        return output


def _plain_chunks(events: Any) -> list[dict[str, Any]]:
    return [{"timestamp": [cue.start, cue.end], "text": cue.text} for cue in parse_events(events)]
