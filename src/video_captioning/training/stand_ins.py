"""Frames guessed from sentences, by a linear map fitted to captioned pictures."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from .embedding import Embedder
from .examples import CenteredFeatures
from .groups import Group

PAIRS_PER_SOURCE = 8000
# How many pairs' worth of evidence keeps each direction of the map at a multiple of the identity.
PRIOR_PAIRS = 4000


class FittedStandIns:
    """Turns a sentence's embedding into one that a picture of it might have.

    A network soon learns to see through random noise, and then trusts details that no real frame tells it. This keeps
    what pictures share with their captions, and adds what one real picture held beyond its own.

    Args:
        sentences: Centred unit embeddings, (pairs, size).
        pictures: Likewise, of what each sentence describes.
    """

    def __init__(self, sentences: Tensor, pictures: Tensor) -> None:
        identity = torch.eye(sentences.shape[1])
        prior = PRIOR_PAIRS / len(identity) * identity
        mean_cosine = (sentences * pictures).sum(dim=1).mean()
        self.map = torch.linalg.solve(sentences.T @ sentences + prior, sentences.T @ pictures + mean_cosine * prior)
        self.residuals = pictures - sentences @ self.map

    def __call__(self, sentence: Tensor, rng: np.random.Generator) -> Tensor:
        return normalize(sentence @ self.map + self.residuals[rng.integers(len(self.residuals))], dim=-1)


def fit_stand_ins(sources: Sequence[Sequence[Group]], embedder: Embedder) -> FittedStandIns:
    """Fit the map to the first caption of each source's clips and pictures."""
    seen = [[group for group in groups if group.video_key and not group.timeline] for groups in sources]
    pairs = [group for groups in seen for group in groups[:: len(groups) // PAIRS_PER_SOURCE + 1]]
    if not pairs:
        raise ValueError("fitted_stand_ins needs a source of captioned clips or pictures.")
    features = CenteredFeatures(embedder.cache, embedder.model)
    keys = embedder.embed_sentences([group.captions[0] for group in pairs])
    pictures = torch.stack([features.pooled(group.video_key or b"") for group in pairs])
    return FittedStandIns(torch.cat([features.stand_in([key]) for key in keys]), pictures)
