"""The caption metrics as an `evaluate` module; the config name chooses the metric.

`evaluate.load` copies this file out of the package, so its imports must be absolute.
"""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate

from video_captioning.metrics.scoring import check_metrics, score_captions


class CaptionMetric(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        check_metrics([self.config_name])
        text = datasets.Value("string")
        return evaluate.MetricInfo(
            description="A caption metric on the 0-100 scale, with a 95% bootstrap interval over clips.",
            citation="",
            inputs_description="predictions: one raw caption a clip. references: a list of raw captions a clip.",
            features=datasets.Features({"predictions": text, "references": datasets.List(text)}),
        )

    def _compute(
        self, predictions: list[str], references: list[list[str]], training_captions: Sequence[str] | None = None
    ) -> dict[str, Any]:
        results = score_captions(predictions, references, [self.config_name], training_captions=training_captions)
        output: dict[str, Any] = {}
        for name, result in results.items():
            output[name] = result.score.value
            output[f"{name}_interval"] = (result.score.low, result.score.high)
        return output
