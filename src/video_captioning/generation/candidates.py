"""Candidate captions that differ in what they say, where beams differ by an article."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor
from transformers import LogitsProcessor

from ..text.words import content_words

# A draw takes one of this many best tokens, and none that is this much less likely than the best, in log probability.
TOP_TOKENS, MAX_GAP = 12, 2.5


class FixedDraws(LogitsProcessor):
    """Samples with noise that depends only on the candidate and the step, so a video always gets the same captions.

    It leaves one token possible in each row. The first of a video's `count` rows has no noise: it is greedy search.
    """

    def __init__(self, prompt_length: int, count: int, temperature: float, seed: int = 0) -> None:
        self.prompt_length, self.count, self.temperature, self.seed = prompt_length, count, temperature, seed

    def for_columns(self, token_ids: Tensor, column_of_token: Tensor) -> Self:
        """It names no token, so it works on the output head's columns as it is."""
        return self

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        best = scores.topk(min(TOP_TOKENS, scores.shape[1]))
        rng = np.random.default_rng([self.seed, input_ids.shape[1] - self.prompt_length])
        noise = scores.new_tensor(rng.gumbel(size=(self.count, best.values.shape[1])))
        noise[0] = 0
        noisy = best.values + self.temperature * noise.repeat(len(scores) // self.count, 1)
        ranks = noisy.masked_fill(best.values < best.values[:, :1] - MAX_GAP, -torch.inf).argmax(dim=1, keepdim=True)
        return torch.full_like(scores, -torch.inf).scatter_(1, best.indices.gather(1, ranks), 0.0)


def choose_different(captions: Sequence[str], count: int) -> list[int]:
    """Indices of the first caption and then, in turn, of the one that shares least with those already chosen."""
    words = [set(content_words(caption)) for caption in captions]
    chosen = [0]

    def overlap(index: int) -> float:
        return max(len(words[index] & words[other]) / (len(words[index] | words[other]) or 1) for other in chosen)

    while len(chosen) < count:
        chosen.append(min((index for index in range(len(captions)) if index not in chosen), key=overlap))
    return sorted(chosen)
