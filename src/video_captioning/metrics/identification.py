"""Identification: how often a caption is specific enough to pick out its own clip from all the others."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import torch
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer

from ..model.backbones import fetch_with_tokenizer, load_pretrained
from .bootstrap import ClipStatistics

JUDGE = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256
BATCH_SIZE = 64


def measure(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> ClipStatistics:
    clips = _embed_clips(tuple(map(tuple, references)))
    nearest = (embed(predictions) @ clips.T).argmax(dim=1)
    return ClipStatistics(100 * (nearest == torch.arange(len(clips))).numpy())


def measure_similarity(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> ClipStatistics:
    """The cosine, times 100, of each caption to its own clip."""
    clips = _embed_clips(tuple(map(tuple, references)))
    return ClipStatistics(100 * (embed(predictions) * clips).sum(dim=1).numpy())


@torch.inference_mode()
def embed(sentences: Sequence[str]) -> torch.Tensor:
    """Return the judge's unit-length, mean-pooled embedding of each sentence."""
    tokenizer, model = _load_judge()
    embeddings = torch.empty(len(sentences), model.config.hidden_size)
    # Batches of similar length waste little on padding.
    for batch in torch.tensor([len(sentence) for sentence in sentences]).argsort().split(BATCH_SIZE):
        texts = [sentences[index] for index in batch.tolist()]
        inputs = tokenizer(texts, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        states = model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]
        embeddings[batch] = normalize(states.sum(dim=1))
    return embeddings


# The references are most of the work, and stay the same from one system to the next.
@lru_cache(maxsize=1)
def _embed_clips(references: tuple[tuple[str, ...], ...]) -> torch.Tensor:
    embeddings = embed([caption for captions in references for caption in captions])
    by_clip = embeddings.split([len(captions) for captions in references])
    return normalize(torch.stack([clip.mean(dim=0) for clip in by_clip]))


@cache
def _load_judge() -> tuple[Any, Any]:
    folder = fetch_with_tokenizer(JUDGE, None)
    return AutoTokenizer.from_pretrained(folder), load_pretrained(AutoModel, folder, dtype=torch.float32)
