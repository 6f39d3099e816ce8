"""Learning from the checker: the model writes candidates, and is taught the ones that the checker ranks first."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import torch
from accelerate.utils import send_to_device
from torch import Tensor

from ..generation.policy import DecodingPolicy
from ..generation.writing import CaptionWriter
from ..model.features import EncodedFrames
from ..modeling_video_captioning import VideoCaptioningModel, VideoFeatures
from ..text.repetition import without_each_detail
from ..text.sentences import as_sentence, as_target
from .packing import Packer, lay_out
from .readers import FluencyReader
from .recipe import Objective

CHOSEN_STYLE = "detailed"
CHOICES_PER_VIDEO = 2
# The least fluent of a batch's choices are not taught, or the model would learn what the checker overlooks.
FLUENT_SHARE = 0.75


class CheckerChoices:
    """Cross-entropy on the model's own best candidates. It reads no captions, so any picture or clip serves."""

    def __init__(self, model: VideoCaptioningModel, packer: Packer, weights: Objective, device: torch.device) -> None:
        if not model.config.has_checker:
            raise ValueError("The choices loss needs a model with a checker: train one in an earlier stage.")
        self.writer, self.packer, self.weights = CaptionWriter(model, packer.processor), packer, weights
        self.fluency = FluencyReader(weights.teacher, packer.processor, device)

    def __call__(self, inputs: dict[str, Tensor], features: VideoFeatures, styles: Sequence[str]) -> Tensor:
        """The loss for the detailed examples of a batch. `features` is what the model fused from `inputs`."""
        model, processor = self.writer.model, self.packer.processor
        rows = [row for row, style in enumerate(styles) if style == CHOSEN_STYLE and inputs["frame_embeds"][row].any()]
        if not rows:
            return 0 * features.prefix.sum()
        chosen = self._choose([_video_of(inputs, row) for row in rows], features.select(rows))
        taught = {row: captions for row, captions in zip(rows, chosen, strict=True) if captions}
        request = processor.request_ids(CHOSEN_STYLE)
        units = [
            lay_out(processor.video_ids(), [(request, ids) for ids in processor.target_ids(captions)])
            for captions in taught.values()
        ]
        text, order = self.packer.pack(units)
        features = features.select(list(taught)).select(order)
        smoothing = self.weights.label_smoothing
        return model(**send_to_device(text, model.device), video_features=features, smoothing=smoothing).loss

    def _choose(self, videos: Sequence[EncodedFrames], features: VideoFeatures) -> list[list[str]]:
        """For each video, those of its best candidates that the teacher finds fluent."""
        policy = replace(
            DecodingPolicy.resolve(self.writer.model, CHOSEN_STYLE), seed=int(torch.randint(1, 2**31, ()))
        )
        chosen = []
        for video, ranked in zip(videos, self.writer.rank(videos, policy, features=features), strict=True):
            best = list(dict.fromkeys(caption.text for caption in ranked))[:CHOICES_PER_VIDEO]
            chosen.append([self._confirmed(text, video) for text in best])
        texts = [text for each in chosen for text in each]
        fluency = self.fluency(texts)
        fluent = set(compress(texts, fluency >= fluency.quantile(1 - FLUENT_SHARE)))
        return [[text for text in each if text in fluent] for each in chosen]

    def _confirmed(self, caption: str, video: EncodedFrames) -> str:
        """The caption without any clothes or place that lower its fit."""
        while shorter := list(map(as_sentence, without_each_detail(as_target(caption)))):
            fit = self.writer.fit([caption, *shorter], video)
            if fit[0] >= fit[1:].max():
                break
            caption = shorter[int(fit[1:].argmax())]
        return caption


def _video_of(inputs: dict[str, Tensor], row: int) -> EncodedFrames:
    is_real = inputs["frame_mask"][row]
    regions = inputs["region_embeds"][row, is_real] if "region_embeds" in inputs else None
    has_regions = regions is not None and bool(regions.any())
    return EncodedFrames.of(inputs["frame_embeds"][row, is_real], regions if has_regions else None)
