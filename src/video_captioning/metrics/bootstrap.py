"""Percentile bootstrap intervals over clips."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 2000
PERCENTILES = (2.5, 97.5)


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    def __format__(self, style: str) -> str:
        """With the style ".1f", as in "41.2 [39.0, 43.5]"."""
        return f"{self.value:{style}} [{self.low:{style}}, {self.high:{style}}]"


class ClipStatistics:
    """What a metric measured on each clip, kept so that clips can be resampled without scoring them again.

    Args:
        rows: One score, or one row of counts, for each clip.
        corpus_score: Turns the mean row into the metric. BLEU and METEOR pool counts instead of averaging scores.
    """

    def __init__(self, rows: ArrayLike, corpus_score: Callable[[np.ndarray], float] = float) -> None:
        self.rows = np.asarray(rows, dtype=float)
        self.corpus_score = corpus_score

    @property
    def value(self) -> float:
        return self.corpus_score(self.rows.mean(axis=0))

    def estimate(self) -> Estimate:
        return _estimate(self.value, self._resampled_values)

    def difference_from(self, baseline: ClipStatistics) -> Estimate:
        """Return the paired difference from another system's statistics on the same clips, in the same order."""
        if len(self.rows) != len(baseline.rows):
            raise ValueError(f"Cannot pair {len(self.rows)} clips with {len(baseline.rows)}.")
        return _estimate(self.value - baseline.value, self._resampled_values - baseline._resampled_values)

    @cached_property
    def _resampled_values(self) -> np.ndarray:
        # The fixed seed gives every system the same draws, which is what pairs them.
        generator = np.random.default_rng(0)
        return np.array(
            [self.corpus_score(generator.choice(self.rows, len(self.rows)).mean(axis=0)) for _ in range(RESAMPLES)]
        )


def _estimate(value: float, resampled: np.ndarray) -> Estimate:
    low, high = np.percentile(resampled, PERCENTILES)
    return Estimate(value, float(low), float(high))
