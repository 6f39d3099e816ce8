"""Building an untrained model: the backbones by name, and the tables that come from the training data."""

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoConfig, AutoTokenizer, GenerationConfig, SiglipVisionConfig

from ..configuration_video_captioning import VideoCaptioningConfig
from ..model.backbones import fetch_backbone
from ..model.boundaries import BoundaryHead
from ..model.concepts import MAX_TOKENS_PER_CONCEPT, ConceptTagger
from ..model.features import center
from ..modeling_video_captioning import VideoCaptioningModel
from ..processing_video_captioning import VideoCaptioningProcessor
from ..text.words import content_words
from ..tokens import CONTROL_TOKENS, NUM_TIMES
from .cache import FeatureCache
from .embedding import Embedder
from .groups import Group

DEFAULT_BACKBONES = {"vision_backbone": "google/siglip2-base-patch16-224", "text_backbone": "distilbert/distilgpt2"}
DEFAULT_GENERATION = {"max_new_tokens": 32, "min_new_tokens": 2, "num_beams": 3, "no_repeat_ngram_size": 3}
# The same function as one fused kernel, and no dropout: the weights are frozen, and it is slow on a CPU.
GPT2_SETTINGS = {"activation_function": "gelu_pytorch_tanh", "attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
TIME_WAVES = 8
SAMPLES_FOR_MEAN = 20_000
CAPTIONS_PER_BATCH = 10_000


def build_model(settings: dict[str, Any]) -> tuple[VideoCaptioningModel, VideoCaptioningProcessor]:
    """A model and its processor, from the `model` section of a recipe."""
    known = {field.name for field in dataclasses.fields(VideoCaptioningConfig)}
    if unknown := settings.keys() - known:
        raise ValueError(f"The recipe's model section has unknown settings: {', '.join(sorted(unknown))}.")
    settings = {**DEFAULT_BACKBONES, "self_contained": False, **settings}
    vision_config = SiglipVisionConfig.from_pretrained(_pin_backbone(settings, "vision"))
    text_config = AutoConfig.from_pretrained(_pin_backbone(settings, "text"))
    text_config.name_or_path = ""  # a folder in this machine's cache
    if text_config.model_type == "gpt2" and text_config.activation_function == "gelu_new":
        text_config.update(GPT2_SETTINGS)

    tokenizer = AutoTokenizer.from_pretrained(settings["text_backbone"], revision=settings.get("text_revision"))
    settings.update(video_token_id=len(tokenizer), num_control_tokens=len(CONTROL_TOKENS))
    tokenizer.add_tokens(list(CONTROL_TOKENS), special_tokens=True)
    tokenizer.pad_token = tokenizer.eos_token

    config = VideoCaptioningConfig(vision_config=vision_config, text_config=text_config, **settings)
    model = VideoCaptioningModel.from_backbones(config)
    end = tokenizer.eos_token_id
    model.vocabulary.speakable.zero_()[end] = True
    model.generation_config = GenerationConfig(eos_token_id=end, pad_token_id=end, **DEFAULT_GENERATION)
    return model, VideoCaptioningProcessor(tokenizer, vision_config.image_size, prefix_length=config.prefix_length)


def _pin_backbone(settings: dict[str, Any], kind: str) -> Path:
    """Record the Hub commit or the full path, so that the checkpoint always finds the same weights."""
    name = settings[f"{kind}_backbone"]
    folder = fetch_backbone(name, settings.get(f"{kind}_revision"))
    if Path(name).is_dir():
        settings[f"{kind}_backbone"] = str(folder.resolve())
    else:
        settings[f"{kind}_revision"] = folder.name
    return folder


def fit_tables(model: VideoCaptioningModel, embedder: Embedder, groups: Sequence[Group]) -> None:
    """Set the mean of each modality, and choose the commonest content words as concepts."""
    counts = Counter(word for group in groups for caption in group.captions for word in content_words(caption))
    words = [word for word, _ in counts.most_common()]
    tokens = dict(zip(words, embedder.processor.word_ids(words), strict=True)) if words else {}
    words = [word for word in words if len(tokens[word]) <= MAX_TOKENS_PER_CONCEPT][: model.config.num_concepts]
    if len(words) < max(model.config.num_tags, 2):
        raise ValueError(f"The captions have only {len(words)} different content words: too few for a new model.")
    word_keys = embedder.embed_sentences([f"a video of {word}" for word in words])
    embeds = _unit_embeds(embedder.cache, word_keys)

    model.config.num_concepts = len(words)
    model.tagger = ConceptTagger(model.config)
    model.tagger.apply(model._init_weights)
    model.tagger.set_concepts(
        center(embeds, embeds.mean(dim=0)),
        [tokens[word] for word in words],
        torch.tensor([counts[word] for word in words]),
    )
    sentence_keys = [key for group in groups for key in group.sentence_keys]
    model.text_mean.copy_(_mean_embed(embedder.cache, sentence_keys or word_keys))
    if video_keys := [group.video_key for group in groups if group.video_key]:
        model.image_mean.copy_(_mean_embed(embedder.cache, video_keys))


def add_boundary_head(model: VideoCaptioningModel) -> None:
    if not model.config.use_boundary_head:
        model.config.use_boundary_head = True
        model.boundaries = BoundaryHead()


@torch.no_grad()
def add_skills(model: VideoCaptioningModel, skills: set[str]) -> None:
    """Record what a stage teaches. Untrained time tokens start out alike where their times are near."""
    if "events" in skills and "events" not in model.config.skills:
        times = model.vocabulary.control_embeddings.weight[-NUM_TIMES:]
        phases = torch.linspace(0, math.pi, NUM_TIMES)[:, None] * torch.arange(TIME_WAVES)
        times.copy_(phases.cos().to(times) @ times[:TIME_WAVES].clone() / TIME_WAVES)
    model.config.skills = sorted(skills.union(model.config.skills))


def count_tokens(processor: VideoCaptioningProcessor, groups: Sequence[Group]) -> Counter[int]:
    """How often the captions use each token."""
    captions = [caption for group in groups for caption in group.captions]
    counts: Counter[int] = Counter()
    for start in range(0, len(captions), CAPTIONS_PER_BATCH):
        for ids in processor.target_ids(captions[start : start + CAPTIONS_PER_BATCH]):
            counts.update(ids)
    return counts


def _unit_embeds(cache: FeatureCache, keys: Sequence[bytes]) -> Tensor:
    return normalize(torch.tensor(np.concatenate([cache[key]["frames"] for key in keys])).float(), dim=-1)


def _mean_embed(cache: FeatureCache, keys: Sequence[bytes]) -> Tensor:
    return _unit_embeds(cache, keys[:: len(keys) // SAMPLES_FOR_MEAN + 1]).mean(dim=0)
