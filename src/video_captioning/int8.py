"""Linear layers that multiply in 8 bits, on the oneDNN kernels that ship inside torch."""

import torch
from torch import Tensor, nn

# Without VNNI the kernel adds two products in 16 bits, and 2 * 255 * 64 is as much as fits.
WEIGHT_LIMIT = 64
# One step short of a byte, which leaves room to round the zero point.
INPUT_STEPS = 254
SMALLEST_RANGE = 1e-12


def has_int8_kernels() -> bool:
    """Whether this is an x86 CPU with AVX2 or better. Elsewhere oneDNN's int8 is absent or slower than float."""
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


class Int8Linear(nn.Module):
    """`linear(inputs, weight, bias)` with a scale for each row of the weight and for each token of the inputs.

    A few of SigLIP's and GPT-2's tokens are a thousand times the size of the rest, so a scale that tokens share
    would round the rest to nothing. Scales of their own need no calibration, and ignore the rest of the batch.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        weight = weight.detach().float()
        self.scales = torch.maximum(weight.amax(dim=1), -weight.amin(dim=1)).clamp(min=SMALLEST_RANGE) / WEIGHT_LIMIT
        steps = (weight / self.scales[:, None]).round_()
        self.row_sums = steps.sum(dim=1) * self.scales
        self.packed = torch.ops.onednn.qlinear_prepack(steps.to(torch.int8).contiguous(), None)
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)
        self.offsets = torch.zeros(len(weight)) if bias is None else bias.detach().float()

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = inputs.detach().reshape(-1, inputs.shape[-1]).float()
        depth = tokens.amin(dim=1, keepdim=True).clamp_(max=-SMALLEST_RANGE).neg_()
        step = tokens.amax(dim=1, keepdim=True).clamp_(min=0).add_(depth).div_(INPUT_STEPS)
        zero = depth.div_(step).round_()  # a whole number, because most outputs of a GELU are close to 0
        # The cast rounds down, and going by way of int16 is three times as fast.
        levels = (tokens / step).add_(zero + 0.5).short().byte()
        outputs = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, self.packed, self.scales, self.zero_points, None, 1.0, 0, torch.float32, "none", [], ""
        )
        outputs.addcmul_(zero, self.row_sums, value=-1).mul_(step).add_(self.offsets)
        return outputs.view(*inputs.shape[:-1], -1).to(inputs.dtype)
