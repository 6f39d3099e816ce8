"""Self-critical training: the model samples captions and learns from those that beat the others."""

from collections.abc import Sequence
from typing import Any

import torch
from accelerate.utils import send_to_device
from torch import Tensor

from ..modeling_video_captioning import VideoCaptioningModel, VideoFeatures
from ..tokens import IGNORED_LABEL
from .judge import CaptionJudge
from .packing import Packer, lay_out
from .recipe import Objective

# Label smoothing leaves a long tail of nonsense words. Samples from it would only teach the model to be surer.
SAMPLING: dict[str, Any] = {"do_sample": True, "num_beams": 1, "top_k": 10, "no_repeat_ngram_size": 0}
# Advantages are divided by this plus their spread, so that a video with one reference cannot take over a batch.
SPREAD_FLOOR = 0.25
# Without it, CIDEr-D is won by stopping at "a man is sitting on a", or by "cutting a knife with a knife".
SLIP_COST = 0.25
TYPICAL_INFORMATION = 4.0  # a slip costs more where there is more to win


class SelfCritical:
    """REINFORCE with the mean reward of a video's samples as the baseline."""

    def __init__(self, packer: Packer, judge: CaptionJudge, weights: Objective) -> None:
        self.packer, self.judge, self.weights = packer, judge, weights

    def __call__(
        self,
        model: VideoCaptioningModel,
        video: VideoFeatures,
        styles: Sequence[str],
        references: Sequence[Sequence[str]],
    ) -> Tensor:
        count, processor = self.weights.samples_per_video, self.packer.processor
        tokenizer = processor.tokenizer
        prompts = processor.prompts(styles).to(model.device)
        options: dict[str, Any] = {"num_return_sequences": count, "max_new_tokens": self.weights.max_sample_tokens}
        sequences = model.generate(**prompts, video_features=video, **SAMPLING, **options)
        samples = [
            [_up_to(ids, tokenizer.eos_token_id) for ids in group]
            for group in sequences[:, prompts.input_ids.shape[1] :].unflatten(0, (-1, count)).tolist()
        ]
        captions = [tokenizer.batch_decode(group, skip_special_tokens=True) for group in samples]
        rewards = torch.tensor(list(map(self.rewards, captions, styles, references)))
        advantages = (rewards - rewards.mean(dim=1, keepdim=True)) / (rewards.std(dim=1, keepdim=True) + SPREAD_FLOOR)

        text, order = self.packer.pack(
            [
                lay_out(processor.video_ids(), [(processor.request_ids(style), ids) for ids in group])
                for style, group in zip(styles, samples, strict=True)
            ]
        )
        text = send_to_device(text, model.device)
        log_probs = model(**text, video_features=video.select(order)).label_log_probs[text["targets"] != IGNORED_LABEL]
        lengths = torch.tensor([len(ids) for index in order for ids in samples[index]])
        return -(advantages[order].flatten().repeat_interleave(lengths).to(log_probs) * log_probs).mean()

    def rewards(self, captions: Sequence[str], style: str, references: Sequence[str]) -> list[float]:
        """CIDEr-D on the scale where 1 is very good, plus information for the detailed style."""
        specificity = self.weights.specificity if style == "detailed" else 0.0
        return [
            self.judge.cider.score(caption, references) / 100
            + specificity * information
            - SLIP_COST * (1 + specificity * TYPICAL_INFORMATION) * self.judge.slips(caption)
            for caption, information in zip(captions, self.judge.information(captions, references), strict=True)
        ]


def _up_to(ids: list[int], end: int) -> list[int]:
    return ids[: ids.index(end) + 1] if end in ids else ids
