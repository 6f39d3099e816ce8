"""Of a video's beams, the detailed style takes the one that best tells it from other videos."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ..model.features import EncodedFrames
from ..modeling_video_captioning import VideoCaptioningModel
from ..text.words import names_race_or_nationality
from .caption_words import CaptionWords

# Two words for one thing pull a caption towards the video but add nothing: "a bunny is watching a rabbit".
SYNONYM_COSINE, COST_PER_COSINE = 0.6, 20.0
# "An Asian man" tells a video from others well, but it is a guess from looks.
ORIGIN_COST = 20.0


class Reranker:
    """Scores how well a caption fits its video, less how well it would fit the model's rivals."""

    def __init__(self, model: VideoCaptioningModel, tokenizer: Any) -> None:
        self.model, self.read = model, CaptionWords(model.tagger, tokenizer)

    def __call__(self, video: EncodedFrames, captions: Sequence[str]) -> Tensor:
        """What to add to each caption's log probability."""
        embeds, words = self.read(captions)
        fit = embeds @ video.pooled()
        if self.model.config.num_rival_axes:
            fit -= self.model.rivals(embeds)
        synonymy = (words @ words.mT - SYNONYM_COSINE).clamp(min=0).triu(1).sum(dim=(1, 2))
        guesses = fit.new_tensor([names_race_or_nationality(caption) for caption in captions])
        return self.model.config.detail_rerank * fit - COST_PER_COSINE * synonymy - ORIGIN_COST * guesses
