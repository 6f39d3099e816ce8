"""Losses on the decoder's states whose weights are dropped after training."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, layer_norm, mse_loss
from transformers import AutoModel, PreTrainedModel

from ..configuration_video_captioning import VideoCaptioningConfig
from ..model.backbones import fetch_backbone, load_pretrained
from ..model.features import pad_frames


def for_inference(frozen: PreTrainedModel) -> PreTrainedModel:
    """A frozen model without dropout, in autocast's precision: autocast would cast its weights at every step."""
    device = frozen.device.type
    return frozen.eval().to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else frozen.eval()


class Distillation(nn.Module):
    """GPT-2 reads the true caption, and an adapter on the decoder imitates its last hidden state word by word."""

    def __init__(self, config: VideoCaptioningConfig, teacher: str, loss: str) -> None:
        super().__init__()
        self.teacher = load_pretrained(AutoModel, fetch_backbone(teacher, None)).requires_grad_(False)
        if self.teacher.config.vocab_size != config.text_config.vocab_size:
            raise ValueError(f"The teacher {teacher} does not share the decoder's vocabulary.")
        size = config.text_config.hidden_size
        self.adapter = nn.Sequential(
            nn.LayerNorm(size),
            nn.Linear(size, size // 2),
            nn.GELU(),
            nn.Linear(size // 2, self.teacher.config.hidden_size),
        )
        self.loss = loss

    def forward(self, states: Sequence[Tensor], input_ids: Sequence[Tensor]) -> Tensor:
        """Both arguments hold one entry for each caption, from its style token on."""
        ids, present = pad_frames(input_ids)
        ids[ids >= self.teacher.config.vocab_size] = self.teacher.config.bos_token_id  # for each control token
        with torch.no_grad():
            target = for_inference(self.teacher)(ids, use_cache=False).last_hidden_state[:, 1:][present[:, 1:]].float()
            # A few huge, constant channels would otherwise decide both losses.
            target = (target - target.mean(dim=0)) / (target.std(dim=0, correction=0) + 1e-5)
        imitation = self.adapter(torch.cat([caption[1:] for caption in states])).float()
        if self.loss == "l2":
            return mse_loss(imitation, target)
        return 1 - cosine_similarity(imitation, target, dim=-1).mean()


class Reconstructor(nn.Module):
    """Soft attention over a caption's decoder states recovers the fused features of its video."""

    def __init__(self, config: VideoCaptioningConfig) -> None:
        super().__init__()
        size = config.text_config.hidden_size
        self.states = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, config.fusion_size), nn.GELU())
        self.queries = nn.Linear(config.fusion_size, config.num_queries, bias=False)
        self.output = nn.Linear(config.fusion_size, size)

    def forward(self, states: Sequence[Tensor], fused: Tensor) -> Tensor:
        """`fused` is (captions, queries, size). It is detached, or fusion would learn to be easy to guess."""
        padded, present = pad_frames(states)
        values = self.states(padded)
        weights = self.queries(values).masked_fill(~present[..., None], -math.inf).softmax(dim=1)
        recovered = self.output(weights.transpose(1, 2) @ values)
        return mse_loss(recovered.float(), layer_norm(fused.detach().float(), fused.shape[-1:]))
