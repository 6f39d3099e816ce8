"""The checker: a small model that reads a caption alone and recovers the embedding of the video that it describes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from ..configuration_video_captioning import VideoCaptioningConfig
from .features import pad_frames

MAX_TOKENS = 40
HEAD_SIZE = 64
# A rare token gets few updates, so each must move it further than it moves the layers.
TOKEN_SCALE = 4.0
# Captions of like length are read together, so that little is spent on padding.
CAPTIONS_AT_ONCE = 96


class CaptionEmbeds(NamedTuple):
    """What the checker makes of some captions."""

    embeds: Tensor  # (captions, size): centred unit vectors, in the space of the frames
    faults: Tensor  # (captions,): what words out of order or said twice cost, in cosine

    def fit(self, video_embeds: Tensor) -> Tensor:
        """How well each caption fits each of the pooled videos, (videos, captions)."""
        return video_embeds.float() @ self.embeds.T - self.faults


class CaptionChecker(nn.Module):
    """A student of SigLIP's text tower, at an eightieth of its cost for each token."""

    row_of_token: Tensor

    def __init__(self, config: VideoCaptioningConfig) -> None:
        super().__init__()
        size = config.checker_size
        # Each decoder token's row of `tokens`. Rare ones share row 0.
        self.register_buffer("row_of_token", torch.zeros(config.vocab_size, dtype=torch.int32))
        self.tokens = nn.Embedding(config.num_checker_tokens, size)
        self.positions = nn.Embedding(MAX_TOKENS, size)
        self.repeats = nn.Embedding(2, size)
        heads = max(size // HEAD_SIZE, 1)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(size, heads, 2 * size, 0.0, "gelu", batch_first=True, norm_first=True)
            for _ in range(config.checker_layers)
        )
        self.output = nn.Sequential(
            nn.LayerNorm(size),
            nn.Linear(size, 4 * size),
            nn.GELU(),
            nn.Linear(4 * size, config.vision_config.hidden_size),
        )
        self.shortcut = nn.Linear(size, config.vision_config.hidden_size)
        self.fault = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 1))

    def forward(self, captions: Sequence[Sequence[int]]) -> CaptionEmbeds:
        """Read captions, given as the decoder's tokens with the end token."""
        order = torch.tensor([len(ids) for ids in captions]).argsort(stable=True)
        parts = [
            self._read([captions[index] for index in part])
            for part in map(Tensor.tolist, order.split(CAPTIONS_AT_ONCE))
        ]
        pooled, faults = (torch.cat(values)[order.argsort()] for values in zip(*parts, strict=True))
        return CaptionEmbeds(normalize((self.shortcut(pooled) + self.output(pooled)).float(), dim=-1), faults)

    def _read(self, captions: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """The mean of each caption's states, and the sum of its tokens' faults."""
        padded = pad_frames([torch.tensor(ids[:MAX_TOKENS]) for ids in captions])
        token_ids, present = (values.to(self.row_of_token.device) for values in padded)
        is_repeat = (token_ids[:, :, None] == token_ids[:, None]).tril(-1).any(dim=-1)
        states = TOKEN_SCALE * self.tokens(self.row_of_token[token_ids]) + self.repeats(is_repeat.long())
        states = states + self.positions.weight[: token_ids.shape[1]]  # (captions, tokens, size)
        for layer in self.layers:
            states = layer(states, src_key_padding_mask=~present)
        pooled = (states * present[..., None]).sum(dim=1) / present.sum(dim=1, keepdim=True)
        faults = softplus(self.fault(states)[..., 0].float() - 5) * present  # an untrained token costs almost nothing
        return pooled, faults.sum(dim=1)
