"""Vectors for moments and for queries, whose dot product ranks the moments."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..events.scanning import Scan
from ..model.concepts import SIMILARITY_WEIGHT, ConceptTagger
from ..model.features import center
from ..text.cues import Span

# A query often tells of more than one shot, so what surrounds a moment counts as much as the moment.
CONTEXT_SECONDS = 20
# The tagger has learnt how people's words differ from the encoder's. In full, that would drown rare things.
CORRECTION_SHARE = 1 / 3
# A picture that is near many words would be found for any query. It loses its mean similarity to this many.
HUB_WORDS = 100


@torch.no_grad()
def moment_vectors(tagger: ConceptTagger, scanned: Scan, spans: Sequence[Span]) -> np.ndarray:
    """A vector for each span and what surrounds it, as (spans, size + 1)."""
    contexts = [(start - CONTEXT_SECONDS, end + CONTEXT_SECONDS) for start, end in spans]
    embeds = normalize(torch.stack([scanned.mean(*span) for span in (*spans, *contexts)]), dim=-1)
    return _searchable(tagger, embeds).unflatten(0, (2, -1)).mean(dim=0).cpu().numpy()


def query_vector(embed: Tensor, text_mean: Tensor) -> np.ndarray:
    """The vector of a query, (size + 1,), from the text tower's embedding."""
    return pad(center(embed, text_mean).float(), (0, 1), value=1.0).cpu().numpy()


def _searchable(tagger: ConceptTagger, embeds: Tensor) -> Tensor:
    """Unit vectors, each followed by what it adds to every score."""
    scaled = (embeds * math.sqrt(embeds.shape[-1])).to(next(tagger.correction.parameters()))
    vectors = normalize(SIMILARITY_WEIGHT * embeds + CORRECTION_SHARE * tagger.correction(scaled), dim=-1)
    similarities = vectors @ tagger.embeds().T
    hubness = similarities.topk(min(HUB_WORDS, similarities.shape[1])).values.mean(dim=-1, keepdim=True)
    return torch.cat([vectors, -hubness], dim=-1)
