"""Finding the frames of a video that are not worth encoding, because another shows nearly the same."""

import torch
from torch import Tensor


def choose_stand_ins(pixel_values: Tensor) -> Tensor:
    """For each of a video's frames, the index of the frame to encode in its place."""
    return torch.cdist(*[pixel_values.flatten(1)] * 2, p=1).argmin(dim=1)
