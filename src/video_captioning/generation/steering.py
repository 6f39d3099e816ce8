"""Steers the decoder away from naming things that no part of any frame shows."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..model.features import EncodedFrames
from ..modeling_video_captioning import VideoCaptioningModel
from ..text.lexicon import load_lexicon
from ..text.phrases import is_person, is_thing

# The cosine with its best region below which a word has a cost. Words for people match every picture less well.
MIN_COSINE, MIN_COSINE_OF_PEOPLE = 0.12, 0.01
# In log probability. The limit leaves a decoder that is sure, as after fine-tuning, free to say the word.
COST_PER_COSINE, MAX_COST = 60.0, 5.0
# Words such as "play" and "orange" are often no noun, and cost nothing.
MIN_NOUN_SHARE = 0.7


class Steering:
    """Judges by regions, which pool the patches that boxes rest on: they cost nothing, and a scan keeps them.

    Only words of one token are judged. The first token of a longer word also starts others, or is "a".
    """

    def __init__(self, model: VideoCaptioningModel, tokenizer: Any) -> None:
        vocabulary, tagger = load_lexicon(model.config).words, model.tagger
        rows, tokens = tagger.rows(tokenizer), tagger.token_ids.tolist()
        things = {
            tokens[row][0]: (row, is_person(word))
            for row, spelling in enumerate(tagger.words(tokenizer))
            if (word := vocabulary.get(spelling.lower())) and tokens[row][1] < 0
            if is_thing(word) and (word.noun >= MIN_NOUN_SHARE or is_person(word))
        }
        someone = tokenizer.encode(" someone", add_special_tokens=False)  # no concept, but the obvious way out
        if "person" in rows and len(someone) == 1:
            things[someone[0]] = (rows["person"], True)
        people = torch.tensor([person for _, person in things.values()], dtype=torch.bool, device=tagger.table.device)
        embeds = tagger.embeds([row for row, _ in things.values()])
        if "person" in rows:
            embeds = normalize(embeds + people[:, None] * tagger.embeds([rows["person"]]), dim=-1)
        self.token_ids, self.queries, self.vocab_size = list(things), embeds, model.config.vocab_size
        self.floors = torch.where(people, MIN_COSINE_OF_PEOPLE, MIN_COSINE)

    def __call__(self, videos: Sequence[EncodedFrames], spoken: Sequence[list[int]] = ()) -> Tensor:
        """What to add to the decoder's log probabilities, (videos, vocabulary). `spoken` tokens cost nothing."""
        device = videos[0].regions.device
        queries = self.queries.to(device).T
        best = torch.stack([(video.regions.float() @ queries).amax(dim=(0, 1)) for video in videos])
        bias = best.new_zeros(len(videos), self.vocab_size)
        bias[:, self.token_ids] = (COST_PER_COSINE * (best - self.floors.to(device))).clamp(-MAX_COST, 0)
        for row, token_ids in enumerate(spoken):
            bias[row, token_ids] = 0
        return bias
