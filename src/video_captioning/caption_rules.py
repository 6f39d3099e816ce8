"""What each step of the search favours and forbids."""

import copy
from typing import Self

import torch
from torch import Tensor
from transformers import LogitsProcessor, NoRepeatNGramLogitsProcessor

# In log probability. Enough to stop "a dog is trying to catch a dog", not enough to stop "hand in hand".
REPEATED_WORD_COST = 3.0


class CaptionRules(LogitsProcessor):
    """Looks at the caption alone, where `generate`'s own rules would count the speech and the earlier events too.

    Args:
        concepts: The tagger's `token_ids`. A caption should say each concept once.
        bias: (videos, vocabulary), added at every step.
    """

    def __init__(self, prompt_length: int, ngram_size: int | None, concepts: Tensor, bias: Tensor | None) -> None:
        self.prompt_length, self.bias = prompt_length, bias
        self.whole_words = concepts[concepts[:, 1] < 0, 0].long()
        self.no_repeats = NoRepeatNGramLogitsProcessor(ngram_size) if ngram_size else None

    def for_columns(self, token_ids: Tensor, column_of_token: Tensor) -> Self:
        """The same rules for caption_search.py, which numbers the tokens by their columns in the output head."""
        rules = copy.copy(self)
        rules.whole_words = column_of_token[self.whole_words]
        rules.bias = None if self.bias is None else self.bias[:, token_ids]
        return rules

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        written = input_ids[:, self.prompt_length :]
        costs = REPEATED_WORD_COST * torch.isin(written, self.whole_words)
        scores = scores.scatter(1, written, scores.gather(1, written) - costs)
        if self.bias is not None:
            scores = scores + self.bias.repeat_interleave(len(scores) // len(self.bias), dim=0)
        return self.no_repeats(written, scores) if self.no_repeats else scores
