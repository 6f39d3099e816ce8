"""The confidence of generated text, noted step by step, so that `generate` need not keep every step's logits."""

import math
from collections.abc import Collection, Iterator
from typing import Any

import torch
from torch import Tensor

Prefix = tuple[int, tuple[int, ...]]  # which prompt, and the tokens generated after it


class TokenConfidence:
    """Follows one call of `generate`: greedy search, sampling or beam search.

    `see_scores` is a logits processor and `see_choices` a stopping criterion, which beam search also shows the
    candidates that end at this step. Neither changes what is generated.
    """

    def __init__(self, num_prompts: int) -> None:
        self.num_prompts = num_prompts
        self.prompt_length = 0
        self._log_probs: dict[Prefix, Tensor] = {}  # the latest step's alone
        self._totals: dict[Prefix, float] = {(prompt, ()): 0.0 for prompt in range(num_prompts)}

    def see_scores(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        self.prompt_length = self.prompt_length or input_ids.shape[1]
        self._log_probs = dict(zip(self._prefixes(input_ids), scores.log_softmax(dim=-1).cpu(), strict=True))
        return scores

    def see_choices(self, input_ids: Tensor, scores: Any, **kwargs: Any) -> Tensor:
        for prompt, tokens in self._prefixes(input_ids):
            parent = (prompt, tokens[:-1])
            self._totals[prompt, tokens] = self._totals[parent] + float(self._log_probs[parent][tokens[-1]])
        return torch.zeros(len(input_ids), dtype=torch.bool, device=input_ids.device)

    def answers(self, sequences: Tensor, end_ids: Collection[int], pad_id: int) -> Iterator[tuple[list[int], float]]:
        """Each row's new tokens, with its end token and no padding, and the geometric mean of their probabilities."""
        for prompt, tokens in self._prefixes(sequences):
            last = next((place for place, token in enumerate(tokens) if token in end_ids or token == pad_id), None)
            if last is not None:
                tokens = tokens[: last + (tokens[last] in end_ids and (prompt, tokens[: last + 1]) in self._totals)]
            yield list(tokens), math.exp(self._totals[prompt, tokens] / len(tokens)) if tokens else 0.0

    def _prefixes(self, input_ids: Tensor) -> list[Prefix]:
        rows = input_ids[:, self.prompt_length :].tolist()
        return [(index * self.num_prompts // len(rows), tuple(row)) for index, row in enumerate(rows)]
