"""Concept tags: how likely each common word is to be said about a video."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ..configuration_video_captioning import VideoCaptioningConfig

MAX_TOKENS_PER_CONCEPT = 4
# Weight of the encoder's own video-word similarity, which the learned part corrects.
SIMILARITY_WEIGHT = 12.0
# Tags are chosen with this share of a word's log frequency removed, so that "man" leaves room for "violin".
RARITY_BONUS = 0.3


class ConceptTagger(nn.Module):
    """Scores a table of word embeddings against a video."""

    table: Tensor
    token_ids: Tensor
    log_prior: Tensor

    def __init__(self, config: VideoCaptioningConfig) -> None:
        super().__init__()
        size, count = config.vision_config.hidden_size, config.num_concepts
        self.config = config
        self.register_buffer("table", torch.zeros(count, size, dtype=torch.int8))
        # Each word's decoder tokens, padded with -1.
        self.register_buffer("token_ids", torch.zeros(count, MAX_TOKENS_PER_CONCEPT, dtype=torch.int32))
        self.register_buffer("log_prior", torch.zeros(count))
        self.correction = nn.Sequential(
            nn.Linear(size, config.tagger_size), nn.GELU(), nn.Dropout(0.2), nn.Linear(config.tagger_size, size)
        )
        self._words: list[str] = []

    def set_concepts(self, embeds: Tensor, token_ids: list[list[int]], counts: Tensor) -> None:
        """Fill the table from centred word embeddings, the words' tokens and their counts in the corpus."""
        self.table.copy_((127 * embeds / embeds.abs().amax(dim=-1, keepdim=True)).round())
        padded = [(ids + [-1] * MAX_TOKENS_PER_CONCEPT)[:MAX_TOKENS_PER_CONCEPT] for ids in token_ids]
        self.token_ids.copy_(torch.tensor(padded))
        self.log_prior.copy_((counts / counts.sum()).log())
        self._words = []

    def words(self, tokenizer: Any) -> list[str]:
        """Each concept's spelling, commonest first. They are decoded only once."""
        if not self._words:
            token_ids = [[token for token in row if token >= 0] for row in self.token_ids.tolist()]
            self._words = [word.strip() for word in tokenizer.batch_decode(token_ids)]
        return self._words

    def rows(self, tokenizer: Any) -> dict[str, int]:
        """Each concept's row of the table, by its lower-case spelling."""
        return {word.lower(): row for row, word in reversed(list(enumerate(self.words(tokenizer))))}

    def embeds(self, rows: Tensor | list[int] | slice = slice(None)) -> Tensor:
        """The concepts' centred unit embeddings, in the space of the frames."""
        return normalize(self.table[rows].float(), dim=-1, eps=1e-3)

    def forward(self, video_embeds: Tensor) -> Tensor:
        """Log probabilities, (videos, concepts), from one centred unit vector for each video."""
        query = SIMILARITY_WEIGHT * video_embeds + self.correction(video_embeds * math.sqrt(video_embeds.shape[-1]))
        table = self.embeds().to(query.dtype)
        return (query @ table.T + self.log_prior).log_softmax(dim=-1)

    def embed_tags(self, log_probs: Tensor, token_embeddings: nn.Module) -> Tensor:
        """The best concepts as decoder inputs, (videos, tags, decoder size): the mean of each word's tokens."""
        best = (log_probs - RARITY_BONUS * self.log_prior).topk(self.config.num_tags).indices
        token_ids = self.token_ids[best]
        present = (token_ids >= 0)[..., None]
        return (token_embeddings(token_ids.clamp(min=0)) * present).sum(dim=-2) / present.sum(dim=-2)

    def word_evidence(self, log_probs: Tensor) -> Tensor:
        """For each decoder token that starts a concept, the log of how much likelier the video makes it."""
        return self.by_first_token(log_probs - self.log_prior)

    def by_first_token(self, values: Tensor) -> Tensor:
        """(videos, concepts) to (videos, vocabulary): a token gets the highest of the concepts it starts, or 0."""
        first_tokens = self.token_ids[:, 0].long().expand_as(values)
        by_token = values.new_zeros(len(values), self.config.vocab_size)
        return by_token.scatter_reduce(1, first_tokens, values, "amax", include_self=False)
