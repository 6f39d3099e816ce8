"""The detailed style's search: a bonus for the words that are particular to a video, and beams to rerank."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..model.features import EncodedFrames
from ..modeling_video_captioning import VideoCaptioningModel
from ..text.lexicon import load_lexicon
from ..text.words import names_race_or_nationality
from .alternatives import beam_count, flat_options
from .rules import NO_FAMILY, concept_families

CONTENT_WORDS_PER_CAPTION = 5
# A word with this share of all content words, as "man" has, tells nothing about a video.
COMMON_SHARE = 1 / 30
# The encoder's own similarity counts above this cosine, and in full for a word with this chance of being said.
MIN_COSINE, FULL_CHANCE = 0.05, 0.1
# In log probability. Past the limit, a few words would crowd out the grammar.
BONUS_PER_COSINE, BONUS_PER_RARITY, MAX_BONUS = 12.0, 0.9, 3.0
# A bonus for verbs strings synonyms together: "chopping and cutting and slicing".
MAX_VERB_SHARE = 0.3
# Below this chance a word costs, up to the limit. That holds back stock actions such as "talking".
DOUBTED_CHANCE, MAX_DOUBT = 0.12, 3.0
# Beams are compared by their mean score, so a bonus alone would favour a few words with nothing between them.
LENGTH_PENALTY = 1.5
RERANKED_BEAMS = 8
# With one of these the caller has said how to rank captions, and reranking would overrule it.
RANKING_OPTIONS = (
    *("length_penalty", "exponential_decay_length_penalty", "repetition_penalty", "encoder_repetition_penalty"),
    *("sequence_bias", "logits_processor"),
)


class DetailBonus:
    """Beam search finds the likeliest sentence, which is a general one, in whatever style the decoder was taught."""

    def __init__(self, model: VideoCaptioningModel, tokenizer: Any) -> None:
        self.model, tagger = model, model.tagger
        words = tagger.words(tokenizer)
        entries = map(load_lexicon(model.config).words.get, map(str.lower, words))
        is_verb = torch.tensor([entry is not None and entry.verb >= MAX_VERB_SHARE for entry in entries])
        # Only a word with a family loses its bonus once it has been said.
        self.has_family = concept_families(tagger, tokenizer) != NO_FAMILY
        is_nationality = torch.tensor([word.istitle() and names_race_or_nationality(f"{word} man") for word in words])
        self.eligible = self.has_family & ~(is_verb | is_nationality).to(model.device)

    def __call__(self, videos: Sequence[EncodedFrames], concepts: Tensor) -> Tensor:
        """What to add to the decoder's log probabilities, (videos, vocabulary), given the tagger's."""
        tagger = self.model.tagger
        pooled = torch.stack([video.pooled() for video in videos])
        chance = _chance_of_being_said(concepts)
        seen = (pooled @ tagger.embeds().T - MIN_COSINE).clamp(min=0) * (chance / FULL_CHANCE).clamp(max=1)
        rarity = (COMMON_SHARE / tagger.log_prior.float().exp()).log().clamp(min=0)
        bonus = (BONUS_PER_COSINE * seen + BONUS_PER_RARITY * rarity * chance.sqrt()).clamp(max=MAX_BONUS)
        return self.model.config.detail_bonus * tagger.by_first_token(bonus * self.eligible)

    def doubt(self, concepts: Tensor) -> Tensor:
        """What to add likewise, never above 0, for the words that the tagger finds unlikely."""
        costs = (_chance_of_being_said(concepts) / DOUBTED_CHANCE).log().clamp(-MAX_DOUBT, 0)
        return self.model.config.detail_doubt * self.model.tagger.by_first_token(costs * self.has_family)


def _chance_of_being_said(concepts: Tensor) -> Tensor:
    return (CONTENT_WORDS_PER_CAPTION * concepts.float().exp()).clamp(max=1)


def reranks(model: VideoCaptioningModel, given: Mapping[str, Any]) -> bool:
    """Whether the detailed style reranks its beams under these options of `generate`."""
    settings = model.generation_config.to_diff_dict() | flat_options(given)
    return bool(model.config.detail_rerank) and all(settings.get(name) is None for name in RANKING_OPTIONS)


def detail_options(model: VideoCaptioningModel, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options of `generate`, with the detailed style's defaults if they ask for beam search."""
    defaults, options, added = model.generation_config, flat_options(given), dict[str, Any]()
    if (beams := beam_count(options, defaults)) > 1:
        if not reranks(model, options):
            if model.config.detail_bonus and defaults.length_penalty is None and "generation_config" not in given:
                added["length_penalty"] = LENGTH_PENALTY
        elif options.get("num_return_sequences", defaults.num_return_sequences) in (None, 1):  # more bring their own
            added["num_beams"] = max(beams, RERANKED_BEAMS)
    return added | options
