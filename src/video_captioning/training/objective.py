"""The weighted sum of losses that a stage trains on."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..features import pool_frames
from ..modeling_video_captioning import VideoCaptioningModel, VideoFeatures
from ..tokens import IGNORED_LABEL
from .auxiliary import Distillation, Reconstructor
from .recipe import Objective
from .self_critical import SelfCritical


class TrainingObjective(nn.Module):
    """The model with its training-only heads. Takes a batch from `Packer`."""

    def __init__(self, captioner: VideoCaptioningModel, weights: Objective, self_critical: SelfCritical) -> None:
        super().__init__()
        self.captioner, self.weights, self.self_critical = captioner, weights, self_critical
        captioner.freeze_backbones()
        if not weights.uses_decoder:
            captioner.requires_grad_(False)
        captioner.tagger.requires_grad_(weights.concepts > 0)
        self.heads = nn.ModuleDict()
        if weights.distillation:
            self.heads["distillation"] = Distillation(captioner.config, weights.teacher, weights.distillation_loss)
        if weights.reconstruction:
            self.heads["reconstruction"] = Reconstructor(captioner.config)

    def forward(
        self,
        video: dict[str, Tensor],
        text: dict[str, Tensor],
        concept_targets: Tensor,
        styles: list[str],
        references: list[Sequence[str]],
        return_loss: bool = True,
    ) -> dict[str, Tensor]:
        """`return_loss` tells the Trainer that there is a loss although no argument is named `labels`."""
        self.captioner.tagger.train(self.training and self.weights.concepts > 0)
        losses = {}
        if self.weights.concepts:
            log_probs = self.captioner.tagger(pool_frames(video["frame_embeds"], video["frame_mask"]))
            losses["concepts"] = -(log_probs * concept_targets).sum() / concept_targets.sum().clamp(min=1e-6)
        if self.weights.uses_decoder:
            features = self.captioner.fuse(**video)
            if not self.training:
                return {"loss": self.captioner(**text, video_features=features).loss}
            if self.weights.captions:
                losses |= self._caption_losses(features, text)
            if self.weights.self_critical:
                losses["self_critical"] = self.self_critical(self.captioner, features, styles, references)
        return {"loss": torch.stack([getattr(self.weights, name) * loss for name, loss in losses.items()]).sum()}

    def _caption_losses(self, features: VideoFeatures, text: dict[str, Tensor]) -> dict[str, Tensor]:
        output = self.captioner(**text, video_features=features, smoothing=self.weights.label_smoothing)
        losses = {"captions": output.loss}
        if not self.heads:
            return losses

        config, labelled = self.captioner.config, text["targets"] != IGNORED_LABEL
        starts = (text["position_ids"][labelled] == config.prefix_length).nonzero()[:, 0]
        states = output.last_hidden_state[labelled].tensor_split(starts[1:].tolist())
        if "distillation" in self.heads:
            input_ids = text["input_ids"][labelled].tensor_split(starts[1:].tolist())
            spread = slice(None, None, -(-len(states) // self.weights.distilled_captions))
            losses["distillation"] = self.heads["distillation"](states[spread], input_ids[spread])
        if "reconstruction" in self.heads:
            videos = self.captioner.video_of_position(text["input_ids"])[labelled][starts]
            losses["reconstruction"] = self.heads["reconstruction"](
                states, features.prefix[videos, : config.num_queries]
            )
        return losses
