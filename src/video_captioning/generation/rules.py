"""What each step of the search favours and forbids."""

import copy
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor
from transformers import LogitsProcessor, NoRepeatNGramLogitsProcessor

from ..model.concepts import ConceptTagger
from ..text.repetition import gist
from ..text.words import STOP_WORDS

# In log probability. Enough to stop "a dog is trying to catch a dog", not enough to stop "hand in hand".
REPEATED_WORD_COST = 3.0
NO_FAMILY = 0
MIN_START_LETTERS = 3
STRAY_PIECE_COST = 6.0


class CaptionRules(LogitsProcessor):
    """Costs for saying a thing twice, and a bias for each video.

    They look at the caption alone, where `generate`'s own rules would count the speech and the earlier events too.

    Args:
        families: From `word_families`. A caption should use each family once.
        bias: (videos, vocabulary), added at every step.
    """

    def __init__(self, prompt_length: int, ngram_size: int | None, families: Tensor, bias: Tensor | None) -> None:
        self.prompt_length, self.families, self.num_families = prompt_length, families, int(families.max()) + 1
        self.bias = torch.zeros(1, len(families), device=families.device) if bias is None else bias
        self.no_repeats = NoRepeatNGramLogitsProcessor(ngram_size) if ngram_size else None

    def for_columns(self, token_ids: Tensor, column_of_token: Tensor) -> Self:
        """The same rules for caption_search.py, which numbers the tokens by their columns in the output head."""
        rules = copy.copy(self)
        rules.families, rules.bias = self.families[token_ids], self.bias[:, token_ids]
        return rules

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        written = input_ids[:, self.prompt_length :]
        used = scores.new_zeros(len(scores), self.num_families, dtype=torch.bool)
        used.scatter_(1, self.families[written], True)[:, NO_FAMILY] = False
        bias = self.bias.repeat_interleave(len(scores) // len(self.bias), dim=0)
        scores = scores + (bias - REPEATED_WORD_COST * used.index_select(1, self.families))
        return self.no_repeats(written, scores) if self.no_repeats else scores


class WholeWords(LogitsProcessor):
    """A cost for a piece of a spoken word that lacks its start: the "rador" of "labrador" should follow "lab".

    Args:
        joints: For each video, from `word_joints`.
    """

    def __init__(self, joints: Sequence[Sequence[tuple[int, int]]]) -> None:
        self.joints = joints

    def for_columns(self, token_ids: Tensor, column_of_token: Tensor) -> WholeWords:
        columns = [column_of_token[torch.tensor(pairs, dtype=torch.long)].tolist() for pairs in self.joints]
        return WholeWords([[pair for pair in pairs if pair[1] < len(token_ids)] for pairs in columns])

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        scores, copies = scores.clone(), len(scores) // len(self.joints)
        for row, last in enumerate(input_ids[:, -1].tolist()):
            pairs = self.joints[row // copies]
            stray = {piece for _, piece in pairs} - {piece for before, piece in pairs if before == last}
            scores[row, list(stray)] -= STRAY_PIECE_COST
        return scores


def word_joints(token_ids: Sequence[int], tokenizer: Any) -> list[tuple[int, int]]:
    """Each token that continues a word, after the token before it."""
    return [(before, piece) for before, piece in pairwise(token_ids) if not tokenizer.decode([piece]).startswith(" ")]


def word_families(tagger: ConceptTagger, tokenizer: Any) -> Tensor:
    """For each token, a number that the forms of one concept share, as "egg" and "eggs" do, or else `NO_FAMILY`."""
    first_tokens = tuple(tagger.token_ids[:, 0].tolist())
    families = _number_stems(tuple(tagger.words(tokenizer)), first_tokens, tokenizer).to(tagger.token_ids.device)
    return tagger.by_first_token(families[None].float())[0].long()  # Apple's GPUs cannot reduce 64-bit integers


@lru_cache(maxsize=4)
def _number_stems(words: tuple[str, ...], first_tokens: tuple[int, ...], tokenizer: Any) -> Tensor:
    """Each concept's family. A concept has none if its first token does not stand for it."""
    starts = [start.strip() for start in tokenizer.batch_decode([[token] for token in first_tokens])]
    numbers: dict[tuple[str, ...], int] = {(): NO_FAMILY}
    other_words, families = STOP_WORDS.union(words), []
    for word, start in zip(words, starts, strict=True):
        is_own = start == word or (len(start) >= MIN_START_LETTERS and start not in other_words)
        families.append(numbers.setdefault(gist(word) if is_own else (), len(numbers)))
    return torch.tensor(families)
