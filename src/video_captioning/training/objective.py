"""The weighted sum of losses that a stage trains on."""

from torch import Tensor, nn

from ..features import pool_frames
from ..modeling_video_captioning import VideoCaptioningModel
from ..tokens import IGNORED_LABEL
from .auxiliary import Distillation, Reconstructor
from .recipe import Objective


class TrainingObjective(nn.Module):
    """The model with its training-only heads. Takes a batch from `Packer`."""

    def __init__(self, captioner: VideoCaptioningModel, weights: Objective) -> None:
        super().__init__()
        self.captioner, self.weights = captioner, weights
        captioner.freeze_backbones()
        if not weights.captions:
            captioner.requires_grad_(False)
        captioner.tagger.requires_grad_(weights.concepts > 0)
        self.heads = nn.ModuleDict()
        if weights.distillation:
            self.heads["distillation"] = Distillation(captioner.config, weights.teacher, weights.distillation_loss)
        if weights.reconstruction:
            self.heads["reconstruction"] = Reconstructor(captioner.config)

    def forward(
        self, video: dict[str, Tensor], concept_targets: Tensor, return_loss: bool = True, **text: Tensor
    ) -> dict[str, Tensor]:
        """`return_loss` tells the Trainer that there is a loss although no argument is named `labels`."""
        self.captioner.tagger.train(self.training and self.weights.concepts > 0)
        losses = self._caption_losses(video, text) if self.weights.captions else {}
        if self.weights.concepts:
            log_probs = self.captioner.tagger(pool_frames(video["frame_embeds"], video["frame_mask"]))
            losses["concepts"] = -(log_probs * concept_targets).sum() / concept_targets.sum().clamp(min=1e-6)
        return {"loss": sum(getattr(self.weights, name) * loss for name, loss in losses.items())}

    def _caption_losses(self, video: dict[str, Tensor], text: dict[str, Tensor]) -> dict[str, Tensor]:
        features = self.captioner.fuse(**video)
        smoothing = self.weights.label_smoothing if self.training else 0.0
        output = self.captioner(**text, video_features=features, label_smoothing=smoothing)
        losses = {"captions": output.loss}
        if not (self.heads and self.training):
            return losses

        config, labelled = self.captioner.config, text["shift_labels"] != IGNORED_LABEL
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
