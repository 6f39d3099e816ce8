"""Self-critical training: the model samples captions and learns from those that beat the others."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..modeling_video_captioning import VideoCaptioningModel, VideoFeatures
from ..processing_video_captioning import VideoCaptioningProcessor
from ..sentences import has_loose_end
from .judge import CaptionJudge
from .recipe import Objective

PURE_SAMPLING = {"do_sample": True, "num_beams": 1, "top_k": 0, "no_repeat_ngram_size": 0}
# Without it, CIDEr-D is won by stopping at "a man is sitting on a".
LOOSE_END_COST = 0.3


class SelfCritical:
    """REINFORCE with the mean reward of a video's other samples as the baseline."""

    def __init__(self, processor: VideoCaptioningProcessor, judge: CaptionJudge, weights: Objective) -> None:
        self.processor, self.judge, self.weights = processor, judge, weights

    def __call__(
        self,
        model: VideoCaptioningModel,
        video: VideoFeatures,
        styles: Sequence[str],
        references: Sequence[Sequence[str]],
    ) -> Tensor:
        count = self.weights.samples_per_video
        prompts = self.processor.prompts(styles).to(model.device)
        sequences = model.generate(**prompts, video_features=video, num_return_sequences=count, **PURE_SAMPLING)
        captions = self.processor.tokenizer.batch_decode(sequences, skip_special_tokens=True)
        rewards = torch.tensor(
            [
                self.rewards(captions[index * count : (index + 1) * count], style, references[index])
                for index, style in enumerate(styles)
            ],
            device=model.device,
        )
        advantages = (rewards - rewards.mean(dim=1, keepdim=True)) * count / (count - 1)
        log_probs, lengths = model.caption_log_probs(sequences, video)
        return -(advantages.flatten() * log_probs).sum() / lengths.sum()

    def rewards(self, captions: Sequence[str], style: str, references: Sequence[str]) -> list[float]:
        """CIDEr-D on the scale where 1 is very good, plus information for the detailed style."""
        specificity = self.weights.specificity if style == "detailed" else 0.0
        return [
            self.judge.cider.score(caption, references) / 100
            + specificity * information
            - LOOSE_END_COST * has_loose_end(caption)
            for caption, information in zip(captions, self.judge.information(captions, references), strict=True)
        ]
