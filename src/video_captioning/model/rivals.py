"""How well a caption would fit other videos, from a summary of those in training."""

import torch
from torch import Tensor, nn

from ..configuration_video_captioning import VideoCaptioningConfig

# The inverse temperature of the soft maximum over rivals.
SHARPNESS = 40.0


class Rivals(nn.Module):
    """The mean and the main axes of many videos' pooled embeddings. It keeps no single video."""

    mean: Tensor
    axes: Tensor

    def __init__(self, config: VideoCaptioningConfig) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(config.vision_config.hidden_size))
        self.register_buffer("axes", torch.zeros(config.num_rival_axes, config.vision_config.hidden_size))

    def fit(self, videos: Tensor) -> None:
        """From (videos, size) centred unit vectors. Each axis is as long as their spread along it."""
        self.mean.copy_(videos.mean(dim=0))
        variances, directions = torch.linalg.eigh(videos.T.cov(correction=0))
        self.axes.copy_((directions * variances.clamp(min=0).sqrt()).T[-len(self.axes) :])

    def forward(self, embeds: Tensor) -> Tensor:
        """For each unit vector, the soft maximum of its cosines with the rivals, were they normally distributed."""
        return embeds @ self.mean.float() + SHARPNESS / 2 * (embeds @ self.axes.float().T).square().sum(dim=-1)
