"""Finding the frames of a video that are not worth encoding, because another shows nearly the same."""

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

CELLS = 14  # across a frame: one for each of the encoder's patches
# Five grey levels, on the pixels' scale of -1 to 1. At 0.1, frames that differ in what they show begin to pass.
MAX_CHANGE = 0.04


def choose_stand_ins(pixel_values: Tensor) -> Tensor:
    """For each of a video's frames, the index of the frame to encode in its place: the last one encoded, or itself.

    The cell that changed most decides, so that a small thing that moves in a still scene is seen.
    """
    stand_ins = [0]
    for index in range(1, len(pixel_values)):
        changes = adaptive_avg_pool2d((pixel_values[index] - pixel_values[stand_ins[-1]]).abs_(), CELLS).mean(dim=0)
        stand_ins.append(stand_ins[-1] if changes.max() <= MAX_CHANGE else index)
    return torch.tensor(stand_ins)
