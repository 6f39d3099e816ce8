"""What self-critical training pays for a sampled caption."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..features import center
from ..modeling_video_captioning import VideoCaptioningModel
from ..text_tower import SentenceEncoder
from .judge import CaptionJudge
from .recipe import Objective

# Without it, CIDEr-D is won by stopping at "a man is sitting on a", or by "cutting a knife with a knife".
SLIP_COST = 0.25
TYPICAL_INFORMATION = 4.0  # a slip costs more where there is more to win
# Far softer than SigLIP's own scale, at which a single rival in the batch would decide the reward.
CONTRAST_SCALE = 15.0


def wording_rewards(
    judge: CaptionJudge, weights: Objective, captions: Sequence[str], style: str, references: Sequence[str]
) -> list[float]:
    """For one video's samples: CIDEr-D on the scale where 1 is very good, plus information if they are detailed."""
    specificity, contrast = (weights.specificity, weights.contrast) if style == "detailed" else (0.0, 0.0)
    slip_cost = SLIP_COST * (1 + specificity * TYPICAL_INFORMATION + contrast)
    scores = zip(
        captions, judge.cider.scores(captions, references), judge.information(captions, references), strict=True
    )
    return [
        cider / 100 + specificity * information - slip_cost * judge.slips(caption)
        for caption, cider, information in scores
    ]


class Contrast:
    """How well a caption picks its own video out of a batch, as SigLIP's text tower reads it.

    It asks for what is in the frames, which the few words of a video's human captions only sample.
    """

    def __init__(self, model: VideoCaptioningModel, device: torch.device) -> None:
        self.encoder, self.text_mean = SentenceEncoder(model.config, device), model.text_mean.to(device)

    def __call__(self, captions: Sequence[Sequence[str]], rows: list[int], videos: Tensor) -> Tensor:
        """Log probabilities, (rows, samples), for the samples of those `rows` of the centred, pooled `videos`."""
        embeds = center(self.encoder([caption for samples in captions for caption in samples]), self.text_mean)
        log_probs = (CONTRAST_SCALE * embeds @ videos.T).float().log_softmax(dim=-1).unflatten(0, (len(rows), -1))
        return log_probs[range(len(rows)), :, rows]
