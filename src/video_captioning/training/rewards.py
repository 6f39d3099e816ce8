"""What self-critical training pays for a sampled caption."""

from collections.abc import Sequence

from torch import Tensor

from .caption_words import CaptionWords
from .judge import CaptionJudge
from .recipe import Objective

# Without it, CIDEr-D is won by stopping at "a man is sitting on a", or by "cutting a knife with a knife".
FAULT_COST = 0.25
TYPICAL_INFORMATION = 4.0  # a fault costs more where there is more to win
# Far softer than SigLIP's own scale, at which one other video of the batch would decide the reward.
CONTRAST_SCALE = 15.0


def wording_rewards(
    judge: CaptionJudge, weights: Objective, captions: Sequence[str], style: str, references: Sequence[str]
) -> list[float]:
    """For one video's samples: CIDEr-D on the scale where 1 is very good, plus information if they are detailed."""
    specificity, contrast = (weights.specificity, weights.contrast) if style == "detailed" else (0.0, 0.0)
    fault_cost = FAULT_COST * (1 + specificity * TYPICAL_INFORMATION + contrast)
    scores = zip(
        captions, judge.cider.scores(captions, references), judge.information(captions, references), strict=True
    )
    return [
        cider / 100 + specificity * information - fault_cost * judge.count_faults(caption)
        for caption, cider, information in scores
    ]


def contrast_rewards(read: CaptionWords, captions: Sequence[Sequence[str]], videos: Tensor) -> Tensor:
    """The log probability, (videos, samples), that a sample picks its own out of the centred, pooled `videos`.

    This asks for what is in the frames, of which a video's human captions name only a part.
    """
    embeds, _ = read([caption for samples in captions for caption in samples])
    log_probs = (CONTRAST_SCALE * embeds @ videos.T).float().log_softmax(dim=-1)
    return log_probs.unflatten(0, (len(videos), -1)).diagonal(dim1=0, dim2=2).T
