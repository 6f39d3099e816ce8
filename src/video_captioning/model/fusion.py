"""Fusion attention: a video's frame, region and motion features become a few decoder inputs."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ..configuration_video_captioning import VideoCaptioningConfig
from .features import pool_frames

TIME_FREQUENCIES = 16


class SpatialAttention(nn.Module):
    """Adds to each frame the regions that matter in it. Frames whose regions are zeros pass through unchanged."""

    def __init__(self, feature_size: int, size: int, num_regions: int) -> None:
        super().__init__()
        self.query = nn.Linear(size, size)
        self.value = nn.Linear(feature_size, size)
        self.places = nn.Embedding(num_regions, size)
        self.gain = nn.Parameter(torch.zeros(size))

    def forward(self, frames: Tensor, region_embeds: Tensor) -> Tensor:
        attended = torch.einsum("vfr,vfrd->vfd", *self.attend(frames, region_embeds))
        has_regions = region_embeds.flatten(2).ne(0).any(dim=-1, keepdim=True)
        return frames + self.gain * attended * has_regions

    def attend(self, frames: Tensor, region_embeds: Tensor) -> tuple[Tensor, Tensor]:
        """Each region's weight in its frame, and its value."""
        regions = self.value(region_embeds) + self.places.weight  # (videos, frames, regions, size)
        scores = torch.einsum("vfd,vfrd->vfr", self.query(frames), regions) / math.sqrt(frames.shape[-1])
        return scores.softmax(dim=-1), regions


class FusionAttention(nn.Module):
    """Spatial attention within frames, channel attention across features, then temporal attention by queries."""

    def __init__(self, config: VideoCaptioningConfig) -> None:
        super().__init__()
        feature_size, size = config.vision_config.hidden_size, config.fusion_size
        self.config = config
        self.appearance = nn.Linear(feature_size, size)
        self.time = nn.Linear(2 * TIME_FREQUENCIES, size)
        if config.use_spatial_attention:
            self.spatial = SpatialAttention(feature_size, size, config.region_grid**2)
        if config.use_motion:
            self.motion = nn.Linear(feature_size, size)
        if config.use_channel_attention:
            self.channel = nn.Sequential(nn.Linear(size, size // 4), nn.GELU(), nn.Linear(size // 4, size))
        self.memory_norm = nn.LayerNorm(size)
        self.queries = nn.Embedding(config.num_queries, size)
        self.temporal = nn.ModuleList(
            nn.TransformerDecoderLayer(
                size,
                config.fusion_heads,
                config.fusion_intermediate_size,
                config.fusion_dropout,
                activation="gelu",
                batch_first=True,
                norm_first=True,
            )
            for _ in range(config.fusion_layers)
        )
        self.output_norm = nn.LayerNorm(size)
        self.output = nn.Linear(size, config.text_config.hidden_size)

    def forward(self, frame_embeds: Tensor, frame_mask: Tensor, region_embeds: Tensor | None = None) -> Tensor:
        """Fuse centred unit embeddings, (videos, frames, size), into (videos, queries, decoder size)."""
        queries, memory, visible = self._attention_inputs(frame_embeds, frame_mask, region_embeds)
        for layer in self.temporal:
            queries = layer(queries, memory, memory_key_padding_mask=~visible)
        return self.output(self.output_norm(queries))

    def frame_attention(self, frame_embeds: Tensor, frame_mask: Tensor, region_embeds: Tensor | None = None) -> Tensor:
        """Each frame's share of the temporal attention, (videos, frames), averaged over layers, heads and queries."""
        if not self.config.use_temporal_attention:
            return frame_mask / frame_mask.sum(dim=1, keepdim=True)
        queries, memory, visible = self._attention_inputs(frame_embeds, frame_mask, region_embeds)
        by_layer = []
        for layer in self.temporal:
            assert isinstance(layer, nn.TransformerDecoderLayer)
            # torch's layer throws its weights away, so its first two steps are repeated here.
            normed = layer.norm1(queries)
            asking = layer.norm2(queries + layer.self_attn(normed, normed, normed)[0])
            by_layer.append(layer.multihead_attn(asking, memory, memory, key_padding_mask=~visible)[1])
            queries = layer(queries, memory, memory_key_padding_mask=~visible)
        frames, steps = torch.stack(by_layer).mean(dim=(0, 2)).tensor_split([frame_mask.shape[1]], dim=1)
        # A step of motion lies between two frames, and each gets half.
        return frames + (pad(steps, (0, 1)) + pad(steps, (1, 0))) / 2

    def _attention_inputs(
        self, frame_embeds: Tensor, frame_mask: Tensor, region_embeds: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The first queries, the frames and steps of motion that they attend to, and which of those are real."""
        scale = math.sqrt(frame_embeds.shape[-1])  # unit vectors to unit variance
        looks = frame_embeds * self.config.use_appearance
        summary = self.appearance(pool_frames(looks, frame_mask) * scale)[:, None]
        times = self.time(relative_times(frame_mask).to(frame_embeds.dtype))

        frames = self.appearance(looks * scale)
        if self.config.use_spatial_attention and region_embeds is not None:
            frames = self.spatial(frames, region_embeds * scale * self.config.use_appearance)
        memory, visible = frames + times, frame_mask
        if self.config.use_motion:
            steps = self.motion(frame_embeds.diff(dim=1) * scale) + times[:, 1:]
            memory, visible = torch.cat([memory, steps], dim=1), torch.cat([visible, frame_mask[:, 1:]], dim=1)
        if self.config.use_channel_attention:
            memory = memory * 2 * self.channel(summary).sigmoid()
        if not self.config.use_temporal_attention:
            weights = visible.to(memory.dtype) / visible.sum(dim=1, keepdim=True)
            memory, visible = weights[:, None] @ memory, visible[:, :1]
        return self.queries.weight + summary, self.memory_norm(memory), visible


def relative_times(frame_mask: Tensor) -> Tensor:
    """Sinusoids of each frame's place in its own video, so that padding and frame count do not shift them."""
    places = (frame_mask.cumsum(dim=1) - 0.5) / frame_mask.sum(dim=1, keepdim=True)
    frequencies = torch.logspace(0, 2, TIME_FREQUENCIES).to(places.device)  # Apple's GPUs have no `logspace`
    angles = places[..., None] * math.pi * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=-1)
