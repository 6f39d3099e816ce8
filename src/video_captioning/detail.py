"""What makes the detailed style detailed: a bonus for the words that are particular to a video."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .caption_rules import NO_FAMILY, concept_families
from .features import EncodedFrames
from .lexicon import load_lexicon
from .modeling_video_captioning import VideoCaptioningModel

CONTENT_WORDS_PER_CAPTION = 5
# A word with this share of all content words, as "man" has, tells nothing about a video.
COMMON_SHARE = 1 / 30
# The encoder's own similarity counts above this cosine, and in full for a word with this chance of being said.
MIN_COSINE, FULL_CHANCE = 0.05, 0.1
# In log probability. Past the limit, a few words would crowd out the grammar.
BONUS_PER_COSINE, BONUS_PER_RARITY, MAX_BONUS = 12.0, 0.9, 3.0
# A bonus for verbs strings synonyms together: "chopping and cutting and slicing".
MAX_VERB_SHARE = 0.3
# Beams are compared by their mean score, so a bonus alone would favour a few words with nothing between them.
LENGTH_PENALTY = 1.5


class DetailBonus:
    """Beam search finds the likeliest sentence, which is a general one, in whatever style the decoder was taught."""

    def __init__(self, model: VideoCaptioningModel, tokenizer: Any) -> None:
        self.model, tagger = model, model.tagger
        entries = map(load_lexicon(model.config).words.get, map(str.lower, tagger.words(tokenizer)))
        is_verb = torch.tensor([entry is not None and entry.verb >= MAX_VERB_SHARE for entry in entries])
        # Only a word with a family loses its bonus once it has been said.
        self.eligible = (concept_families(tagger, tokenizer) != NO_FAMILY) & ~is_verb.to(model.device)

    def __call__(self, videos: Sequence[EncodedFrames], concepts: Tensor) -> Tensor:
        """What to add to the decoder's log probabilities, (videos, vocabulary), given the tagger's."""
        tagger = self.model.tagger
        pooled = normalize(torch.stack([video.frames.float().mean(dim=0) for video in videos]), dim=-1)
        chance = (CONTENT_WORDS_PER_CAPTION * concepts.float().exp()).clamp(max=1)
        seen = (pooled @ tagger.embeds().T - MIN_COSINE).clamp(min=0) * (chance / FULL_CHANCE).clamp(max=1)
        rarity = (COMMON_SHARE / tagger.log_prior.float().exp()).log().clamp(min=0)
        bonus = (BONUS_PER_COSINE * seen + BONUS_PER_RARITY * rarity * chance.sqrt()).clamp(max=MAX_BONUS)
        return self.model.config.detail_bonus * tagger.by_first_token(bonus * self.eligible)

    def options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The options of `generate`, with the length penalty if they ask for beam search."""
        settings = self.model.generation_config.to_diff_dict() | dict(given)
        has_beams = (settings.get("num_beams") or 1) > 1 and not settings.get("do_sample")
        is_set = "length_penalty" in settings or "generation_config" in settings
        return {**given, "length_penalty": LENGTH_PENALTY} if has_beams and not is_set else dict(given)
