"""Captions in the frames' space, read through the concept table. SigLIP's text tower is far too slow for that."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..model.concepts import ConceptTagger
from ..model.features import pad_frames
from ..text.words import content_words


class CaptionWords:
    """A caption is the sum of its content words, in any order. Words outside the table do not count."""

    def __init__(self, tagger: ConceptTagger, tokenizer: Any) -> None:
        self.tagger, self.rows = tagger, tagger.rows(tokenizer)

    def __call__(self, captions: Sequence[str]) -> tuple[Tensor, Tensor]:
        """A unit vector for each caption, and its words' own as (captions, words, size), padded with zeros."""
        rows, present = pad_frames([torch.tensor(self._rows_of(caption), dtype=torch.long) for caption in captions])
        words = self.tagger.embeds(rows) * present[..., None].to(self.tagger.table.device)
        return normalize(words.sum(dim=1), dim=-1), words

    def _rows_of(self, caption: str) -> list[int]:
        return [self.rows[word] for word in map(str.lower, content_words(caption)) if word in self.rows]
