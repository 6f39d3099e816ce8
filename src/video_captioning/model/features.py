"""Frame and region embeddings from the frozen SigLIP encoder."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad
from torch.nn.utils.rnn import pad_sequence
from transformers import SiglipVisionModel


@dataclass(frozen=True)
class EncodedFrames:
    """The encoder's view of some frames."""

    frames: Tensor  # (frames, size)
    regions: Tensor  # (frames, grid * grid, size), or (frames, 0, size) where they are unknown
    patches: Tensor | None = None  # (frames, patches, size): the last hidden states, row by row

    @staticmethod
    def of(frames: Tensor, regions: Tensor | None = None) -> EncodedFrames:
        """From embeddings, which have no regions if they were computed elsewhere."""
        return EncodedFrames(frames, frames[:, None][:, :0] if regions is None else regions)

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: slice | Tensor | list[int]) -> EncodedFrames:
        patches = None if self.patches is None else self.patches[rows]
        return EncodedFrames(self.frames[rows], self.regions[rows], patches)

    def to(self, device: torch.device) -> EncodedFrames:
        """The frames and regions on a device."""
        return EncodedFrames(self.frames.to(device), self.regions.to(device))

    def pooled(self) -> Tensor:
        """One unit vector for all the frames."""
        return normalize(self.frames.float().mean(dim=0), dim=0)

    @staticmethod
    def join(parts: Sequence[EncodedFrames]) -> EncodedFrames:
        patches = [part.patches for part in parts if part.patches is not None]
        frames, regions = torch.cat([part.frames for part in parts]), torch.cat([part.regions for part in parts])
        return EncodedFrames(frames, regions, torch.cat(patches) if len(patches) == len(parts) else None)


def encode_frames(encoder: SiglipVisionModel, pixel_values: Tensor, grid: int) -> EncodedFrames:
    """Embed each frame, and each cell of a grid over it.

    A cell goes through the encoder's own pooling head with the other patches masked out. That costs almost
    nothing and puts regions, frames and sentences in one space.
    """
    patches, head = encoder(pixel_values.to(encoder.dtype)).last_hidden_state, encoder.head
    side = encoder.config.image_size // encoder.config.patch_size
    band = torch.arange(side, device=patches.device) * grid // side
    cell_of_patch = (band[:, None] * grid + band).flatten()
    outside_cell = cell_of_patch != torch.arange(grid * grid, device=patches.device)[:, None]
    hidden = pad(outside_cell, (0, 0, 1, 0), value=False)  # the first probe sees the whole frame
    pooled = _attend(head.attention, head.probe.flatten(), patches, hidden)
    embeds = pooled + head.mlp(head.layernorm(pooled))
    return EncodedFrames(embeds[:, 0], embeds[:, 1:], patches)


def _attend(attention: nn.MultiheadAttention, probe: Tensor, patches: Tensor, hidden: Tensor) -> Tensor:
    """`attention` from one probe under each mask of `hidden`, to (frames, masks, size).

    The key projection moves to the probe, and the value projection to after the pooling: a tenth of the work.
    """
    query, key, value = attention.in_proj_weight.unflatten(0, (3, attention.num_heads, -1))
    query_bias, _, value_bias = attention.in_proj_bias.unflatten(0, (3, attention.num_heads, -1))
    # Sums, because matrix-vector products differ in their last bit with the alignment of weights mapped from a file.
    directions = (((query * probe).sum(dim=-1) + query_bias)[..., None] * key).sum(dim=1) * attention.head_dim**-0.5
    weights = (directions @ patches.mT)[:, None].masked_fill(hidden[:, None], -torch.inf).softmax(dim=-1)
    means = torch.einsum("fmhp,fpd->fmhd", weights, patches)
    return attention.out_proj((torch.einsum("fmhd,hcd->fmhc", means, value) + value_bias).flatten(2))


def pad_frames(videos: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Stack videos with different numbers of frames, and give the mask of their real frames."""
    masks = [torch.ones(len(frames), dtype=torch.bool, device=frames.device) for frames in videos]
    return pad_sequence(list(videos), batch_first=True), pad_sequence(masks, batch_first=True)


def center(embeds: Tensor, modality_mean: Tensor) -> Tensor:
    """Unit vectors with their modality's mean removed, which lets a sentence stand in for a frame."""
    return normalize(normalize(embeds.to(modality_mean), dim=-1) - modality_mean, dim=-1)


def pool_frames(frame_embeds: Tensor, frame_mask: Tensor) -> Tensor:
    """One unit vector for each video, or zeros for an empty one."""
    return normalize((frame_embeds * frame_mask[..., None]).sum(dim=1), dim=-1, eps=1e-6)
