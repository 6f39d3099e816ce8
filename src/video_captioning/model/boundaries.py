"""The learned proposal head: how likely it is that a new event starts at each frame."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

# Frames on each side whose mean is compared across a gap.
REACHES = (1, 2, 4, 8, 16)
HIDDEN_SIZE = 48
# Compared at once. All the gaps of an hour would take hundreds of megabytes.
BATCH_GAPS = 256


class BoundaryHead(nn.Module):
    """Reads only similarities between frames, never their content, so that it carries over to any footage."""

    def __init__(self) -> None:
        super().__init__()
        channels = len(REACHES) * (len(REACHES) + 4)
        self.layers = nn.ModuleList(
            nn.Conv1d(size, HIDDEN_SIZE, 3, padding=dilation, dilation=dilation)
            for size, dilation in ((channels, 1), (HIDDEN_SIZE, 2), (HIDDEN_SIZE, 4))
        )
        self.output = nn.Linear(HIDDEN_SIZE, 1)

    def forward(self, frame_embeds: Tensor) -> Tensor:
        """Logits, (frames - 1,), for the gaps between one video's centred embeddings, taken about a second apart."""
        if len(frame_embeds) < 2:
            return frame_embeds.new_zeros(0)
        hidden = self.layers[0](compare_sides(frame_embeds.float()).T.to(self.output.weight)).relu()
        for layer in self.layers[1:]:
            hidden = hidden + layer(hidden).relu()
        return self.output(hidden.T)[:, 0]


def compare_sides(frame_embeds: Tensor) -> Tensor:
    """For each gap: the cosines between the means before and after it, their lengths and how full each reach is."""
    totals = pad(frame_embeds.cumsum(dim=0), (0, 0, 1, 0))
    gaps = torch.arange(1, len(frame_embeds), device=frame_embeds.device)[:, None]
    return torch.cat([_compare(totals, batch) for batch in gaps.split(BATCH_GAPS)])


def _compare(totals: Tensor, gaps: Tensor) -> Tensor:
    count, reaches = len(totals) - 1, torch.tensor(REACHES, device=totals.device)
    first, last = (gaps - reaches).clamp(min=0), (gaps + reaches).clamp(max=count)
    before = (totals[gaps] - totals[first]) / (gaps - first)[..., None]  # (gaps, reaches, size)
    after = (totals[last] - totals[gaps]) / (last - gaps)[..., None]
    cosines = normalize(before, dim=-1) @ normalize(after, dim=-1).transpose(1, 2)
    fullness = ((gaps - first) / reaches, (last - gaps) / reaches)
    return 4 * (torch.cat([cosines.flatten(1), before.norm(dim=-1), after.norm(dim=-1), *fullness], dim=1) - 0.5)
