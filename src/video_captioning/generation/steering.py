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

# In log probability. The limit leaves a decoder that is sure, as after fine-tuning, free to say the word.
MAX_COST = 5.0
# Words such as "play" and "orange" are often no noun, and cost nothing.
MIN_NOUN_SHARE = 0.7


class Steering:
    """A cost for each word that names a thing which no region of the video resembles.

    Only words of one token are judged. The first token of a longer word also starts others, or is "a".
    """

    def __init__(self, model: VideoCaptioningModel, tokenizer: Any) -> None:
        vocabulary, tagger = load_lexicon(model).words, model.tagger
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
        self.token_ids, self.queries, self.config = list(things), embeds, model.config
        self.floors = torch.where(people, self.config.steering_min_cosine_of_people, self.config.steering_min_cosine)

    def __call__(self, videos: Sequence[EncodedFrames], spoken: Sequence[list[int]] = ()) -> Tensor:
        """What to add to the decoder's log probabilities, (videos, vocabulary). `spoken` tokens cost nothing."""
        device = videos[0].regions.device
        queries = self.queries.to(device).T
        bias = queries.new_zeros(len(videos), self.config.vocab_size)
        for row, video in enumerate(videos):
            if video.regions.numel():
                margins = (video.regions.float() @ queries).amax(dim=(0, 1)) - self.floors.to(device)
                bias[row, self.token_ids] = (self.config.steering_cost_per_cosine * margins).clamp(-MAX_COST, 0)
        for row, token_ids in enumerate(spoken):
            bias[row, token_ids] = 0
        return bias
