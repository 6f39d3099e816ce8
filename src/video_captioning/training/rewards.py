"""What self-critical training pays for a sampled caption."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..model.concepts import ConceptTagger
from ..model.features import pad_frames
from ..text.words import content_words
from .judge import CaptionJudge
from .recipe import Objective

# Without it, CIDEr-D is won by stopping at "a man is sitting on a", or by "cutting a knife with a knife".
FAULT_COST = 0.25
TYPICAL_INFORMATION = 4.0  # a fault costs more where there is more to win
# Far softer than SigLIP's own scale, at which one other video of the batch would decide the reward.
CONTRAST_SCALE = 15.0


class CaptionWords:
    """Reads a caption as the sum of its content words' rows in the concept table, so it needs no checker."""

    def __init__(self, tagger: ConceptTagger, tokenizer: Any) -> None:
        self.tagger, self.rows = tagger, tagger.rows(tokenizer)

    def __call__(self, captions: Sequence[str]) -> Tensor:
        """A unit vector for each caption."""
        rows, present = pad_frames([torch.tensor(self._rows_of(caption), dtype=torch.long) for caption in captions])
        return normalize(
            (self.tagger.embeds(rows) * present[..., None].to(self.tagger.table.device)).sum(dim=1), dim=-1
        )

    def _rows_of(self, caption: str) -> list[int]:
        return [self.rows[word] for word in map(str.lower, content_words(caption)) if word in self.rows]


def wording_rewards(
    judge: CaptionJudge, weights: Objective, captions: Sequence[str], style: str, references: Sequence[str]
) -> list[float]:
    """For one video's samples: CIDEr-D on the scale where 1 is very good, plus information if they are detailed.

    CIDEr-D favours short captions, so detailed ones do without it where their `fit` is rewarded.
    """
    is_detailed = style == "detailed"
    specificity, contrast = (weights.specificity, weights.contrast) if is_detailed else (0.0, 0.0)
    fault_cost = FAULT_COST * (1 + specificity * TYPICAL_INFORMATION + contrast)
    consensus = [0.0] * len(captions) if is_detailed and weights.fit else judge.cider.scores(captions, references)
    scores = zip(captions, consensus, judge.information(captions, references), strict=True)
    return [
        cider / 100 + specificity * information - fault_cost * judge.count_faults(caption)
        for caption, cider, information in scores
    ]


def contrast_rewards(read: CaptionWords, captions: Sequence[Sequence[str]], videos: Tensor) -> Tensor:
    """The log probability, (videos, samples), that a sample picks its own out of the centred, pooled `videos`.

    This asks for what is in the frames, of which a video's human captions name only a part.
    """
    embeds = read([caption for samples in captions for caption in samples])
    log_probs = (CONTRAST_SCALE * embeds @ videos.T).float().log_softmax(dim=-1)
    return log_probs.unflatten(0, (len(videos), -1)).diagonal(dim1=0, dim2=2).T
