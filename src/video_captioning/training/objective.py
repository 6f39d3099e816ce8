"""The weighted sum of losses that a stage trains on."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from ..events.sequence import boundary_chances, boundary_logits, time_logits
from ..generation.writing import with_speech
from ..model.features import pool_frames
from ..modeling_video_captioning import VideoCaptioningModel, VideoFeatures
from ..tokens import IGNORED_LABEL
from .auxiliary import Distillation, Reconstructor
from .choices import CHOSEN_STYLE, CheckerChoices
from .packing import Packer
from .recipe import Objective
from .self_critical import SelfCritical


class TrainingObjective(nn.Module):
    """The model with its training-only heads. Takes a batch from `Packer`."""

    def __init__(
        self, captioner: VideoCaptioningModel, weights: Objective, packer: Packer, self_critical: SelfCritical
    ) -> None:
        super().__init__()
        self.captioner, self.weights, self.self_critical = captioner, weights, self_critical
        captioner.freeze_backbones()
        if not weights.uses_decoder:
            captioner.requires_grad_(False)
        captioner.tagger.requires_grad_(weights.concepts > 0)
        if captioner.config.use_boundary_head:
            captioner.boundaries.requires_grad_(weights.boundaries > 0)
        if captioner.config.has_checker:
            captioner.checker.requires_grad_(False)
        self.heads = nn.ModuleDict()
        if weights.choices:
            self.choices = CheckerChoices(captioner, packer, weights, self_critical.device)
        if weights.distillation:
            self.heads["distillation"] = Distillation(captioner.config, weights.teacher, weights.distillation_loss)
        if weights.reconstruction:
            self.heads["reconstruction"] = Reconstructor(captioner.config)

    def forward(
        self,
        video: dict[str, Tensor],
        text: dict[str, Tensor],
        speech: list[list[int]],
        sequences: list[tuple[Tensor, Tensor]],
        times: Tensor,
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
        if self.weights.boundaries:
            losses["boundaries"] = self._boundary_loss(sequences)
        if self.weights.uses_decoder:
            features = self.captioner.fuse(**video)
            if not self.training:
                return {"loss": self.captioner(**text, video_features=features).loss}
            if self.weights.captions:
                heard = with_speech(features, speech)
                output = self.captioner(**text, video_features=heard, smoothing=self.weights.label_smoothing)
                losses |= {"captions": output.loss, **self._head_losses(output.last_hidden_state, features, text)}
                if len(times):
                    losses["times"] = self._time_loss(output.last_hidden_state, sequences, times)
            if self.weights.choices:
                losses["choices"] = self.choices(video, features, styles)
            if self.weights.self_critical:
                losses["self_critical"] = self._self_critical_loss(video, features, styles, references)
        return {"loss": torch.stack([getattr(self.weights, name) * loss for name, loss in losses.items()]).sum()}

    def _self_critical_loss(
        self, video: dict[str, Tensor], features: VideoFeatures, styles: list[str], references: list[Sequence[str]]
    ) -> Tensor:
        """The loss for the examples that do not learn from the checker's choices."""
        rows = [row for row, style in enumerate(styles) if not (self.weights.choices and style == CHOSEN_STYLE)]
        if not rows:
            return 0 * features.prefix.sum()
        inputs = {name: values[rows] for name, values in video.items()}
        styles, references = [styles[row] for row in rows], [references[row] for row in rows]
        return self.self_critical(self.captioner, inputs, features.select(rows), styles, references)

    def _boundary_loss(self, sequences: list[tuple[Tensor, Tensor]]) -> Tensor:
        head = self.captioner.boundaries
        seen = [(head(frames), labels) for frames, labels in sequences if len(labels) and frames.any()]
        if not seen:
            return 0 * head.output.bias.sum()
        logits, labels = map(torch.cat, zip(*seen, strict=True))
        return binary_cross_entropy_with_logits(logits.float(), labels)

    def _time_loss(self, hidden: Tensor, sequences: list[tuple[Tensor, Tensor]], times: Tensor) -> Tensor:
        sequence, place, time, previous, is_end = times.unbind(dim=1)
        with torch.no_grad():
            chances = torch.stack(
                [boundary_chances(boundary_logits(self.captioner, frames)) for frames, _ in sequences]
            )
        logits = time_logits(self.captioner, hidden.flatten(0, 1)[place], chances[sequence], previous, is_end.bool())
        return cross_entropy(logits, time)

    def _head_losses(self, hidden: Tensor, features: VideoFeatures, text: dict[str, Tensor]) -> dict[str, Tensor]:
        if not self.heads:
            return {}
        losses, labelled = {}, text["targets"] != IGNORED_LABEL
        ends = (text["targets"][labelled] == self.captioner.generation_config.eos_token_id).nonzero()[:, 0]
        starts = (ends[:-1] + 1).tolist()
        states = hidden[labelled].tensor_split(starts)
        if "distillation" in self.heads:
            input_ids = text["input_ids"][labelled].tensor_split(starts)
            spread = slice(None, None, -(-len(states) // self.weights.distilled_captions))
            losses["distillation"] = self.heads["distillation"](states[spread], input_ids[spread])
        if "reconstruction" in self.heads:
            videos = self.captioner.video_of_position(text["input_ids"])[labelled][ends]
            fused = features.prefix[videos, : self.captioner.config.num_queries]
            losses["reconstruction"] = self.heads["reconstruction"](states, fused)
        return losses
