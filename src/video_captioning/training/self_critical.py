"""Self-critical training: the model samples captions and learns from those that beat the others."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from accelerate.utils import send_to_device
from torch import Tensor

from ..model.checkpoints import is_backbone_weight
from ..model.features import pool_frames
from ..modeling_video_captioning import VideoCaptioningModel, VideoFeatures
from ..tokens import IGNORED_LABEL
from .judge import CaptionJudge
from .packing import Packer, lay_out
from .readers import FitReader, FluencyReader
from .recipe import Objective
from .rewards import CaptionWords, contrast_rewards, wording_rewards

# Label smoothing leaves a long tail of nonsense words. Samples from it would only teach the model to be surer.
SAMPLING: dict[str, Any] = {"do_sample": True, "num_beams": 1, "top_k": 10, "no_repeat_ngram_size": 0}
# Advantages are divided by this plus their spread, so that a video with one reference cannot take over a batch.
SPREAD_FLOOR = 0.25

Samples = list[list[list[int]]]  # tokens, by video and sample


class SelfCritical:
    """REINFORCE with the mean reward of a video's samples as the baseline.

    Args:
        model: As it is before the stage, also when that resumes: `drift` is measured from it.
    """

    def __init__(
        self,
        model: VideoCaptioningModel,
        packer: Packer,
        judge: CaptionJudge,
        weights: Objective,
        device: torch.device,
    ) -> None:
        self.packer, self.judge, self.weights, self.device = packer, judge, weights, device
        self.read = CaptionWords(model.tagger, packer.processor.tokenizer)
        self.fit = FitReader(model, device) if weights.fit else None
        self.fluency = FluencyReader(weights.teacher, packer.processor, device) if weights.fluency else None
        self.start = _frozen_copy(model).to(device) if weights.drift else None

    def __call__(
        self,
        model: VideoCaptioningModel,
        inputs: dict[str, Tensor],
        video: VideoFeatures,
        styles: Sequence[str],
        references: Sequence[Sequence[str]],
    ) -> Tensor:
        """The loss for a batch. `video` is what `model` fused from `inputs`."""
        processor = self.packer.processor
        samples = self._sample(model, video, styles)
        pooled = pool_frames(inputs["frame_embeds"], inputs["frame_mask"])
        rewards = self._rewards(samples, pooled, styles, references)
        advantages = (rewards - rewards.mean(dim=1, keepdim=True)) / (rewards.std(dim=1, keepdim=True) + SPREAD_FLOOR)

        text, order = self.packer.pack(
            [
                lay_out(processor.video_ids(), [(processor.request_ids(style), ids) for ids in group])
                for style, group in zip(styles, samples, strict=True)
            ]
        )
        text = send_to_device(text, model.device)
        lengths = torch.tensor([len(ids) for index in order for ids in samples[index]], device=model.device)

        def sample_log_probs(writer: VideoCaptioningModel, features: VideoFeatures) -> Tensor:
            by_token = writer(**text, video_features=features.select(order)).label_log_probs
            by_token = by_token[text["targets"] != IGNORED_LABEL]
            sums = by_token.new_zeros(len(lengths)).index_add(0, torch.repeat_interleave(lengths), by_token)
            return sums.view_as(rewards)

        log_probs, advantages = sample_log_probs(model, video), advantages[order]
        if self.start is not None:
            with torch.no_grad():
                drift = log_probs - sample_log_probs(self.start, self.start.fuse(**inputs))
            advantages -= self.weights.drift * (drift - drift.mean(dim=1, keepdim=True))
        # No caption of the empty video is better than another, whatever its references say.
        advantages *= pooled[order].any(dim=1, keepdim=True)
        return -(advantages * log_probs).sum() / lengths.sum()

    def _sample(self, model: VideoCaptioningModel, video: VideoFeatures, styles: Sequence[str]) -> Samples:
        count, processor = self.weights.samples_per_video, self.packer.processor
        prompts = processor.prompts(styles).to(model.device)
        options: dict[str, Any] = {"num_return_sequences": count, "max_new_tokens": self.weights.max_sample_tokens}
        sequences = model.generate(**prompts, video_features=video, **SAMPLING, **options)
        end = processor.tokenizer.eos_token_id
        return [
            [ids[: ids.index(end) + 1] if end in ids else ids for ids in group]
            for group in sequences[:, prompts.input_ids.shape[1] :].unflatten(0, (-1, count)).tolist()
        ]

    def _rewards(
        self, samples: Samples, pooled: Tensor, styles: Sequence[str], references: Sequence[Sequence[str]]
    ) -> Tensor:
        captions = [self.packer.processor.tokenizer.batch_decode(group, skip_special_tokens=True) for group in samples]
        rewards = pooled.new_tensor(
            [
                wording_rewards(self.judge, self.weights, *video)
                for video in zip(captions, styles, references, strict=True)
            ]
        )
        if self.weights.contrast:
            weights = pooled.new_tensor([self.weights.contrast * (style == "detailed") for style in styles])
            rewards += weights[:, None] * contrast_rewards(self.read, captions, pooled)
        rows = [row for row, style in enumerate(styles) if style == "detailed"]
        detailed = [caption for row in rows for caption in captions[row]]
        if rows and self.fit:
            fits = self.fit(detailed, pooled[rows].repeat_interleave(self.weights.samples_per_video, dim=0))
            rewards[rows] += self.weights.fit * fits.view(len(rows), -1)
        if rows and self.fluency:
            rewards[rows] += self.weights.fluency * self.fluency(detailed).view(len(rows), -1)
        return rewards


def _frozen_copy(model: VideoCaptioningModel) -> VideoCaptioningModel:
    """Shares the backbones."""
    shared: dict[int, Any] = {
        id(weight): weight for name, weight in model.named_parameters() if is_backbone_weight(name)
    }
    return copy.deepcopy(model, shared).requires_grad_(False).eval()
