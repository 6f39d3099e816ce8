"""Layers that multiply in 8 bits, on the oneDNN kernels that ship inside torch."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

SMALLEST_RANGE = 1e-12
# Adding this rounds a small float to a whole number and leaves it in the lowest byte, far faster than a cast does.
ROUNDER = 1.5 * 2**23
MIDDLE_LEVEL = 128
ROWS_AT_ONCE = 256  # of a weight, while rounding it: whole copies would leave large holes in the heap


def has_int8_kernels() -> bool:
    """Whether this is an x86 CPU with AVX2 or better. Elsewhere oneDNN's int8 is absent or slower than float."""
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


@cache
def weight_limit() -> int:
    """The largest weight that the kernel multiplies rightly. Without VNNI it adds two products in 16 bits."""
    size = 64
    packed = torch.ops.onednn.qlinear_prepack(torch.full((size, size), 127, dtype=torch.int8), None)
    levels, zero_points = torch.full((size, size), 255, dtype=torch.uint8), torch.zeros(size, dtype=torch.long)
    sums = _multiply(levels, packed, torch.ones(size, dtype=torch.float32), zero_points, None)
    return 127 if bool((sums == size * 255 * 127).all()) else 64


class Int8Linear(nn.Module):
    """A linear layer in int8, with a scale for each row of the weight and for each token of the inputs.

    A few of SigLIP's and GPT-2's tokens are a thousand times the size of the rest, so a scale that tokens share
    would round the rest to nothing. Scales of their own need no calibration, and ignore the rest of the batch.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        weight = weight.detach().float()
        largest = torch.maximum(weight.amax(dim=1), -weight.amin(dim=1))
        self.scales = largest.clamp(min=SMALLEST_RANGE) / weight_limit()
        steps, self.row_sums = torch.empty(weight.shape, dtype=torch.int8), torch.empty_like(self.scales)
        for start in range(0, len(weight), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            rounded = (weight[rows] / self.scales[rows, None]).round_()
            steps[rows], self.row_sums[rows] = rounded.int(), rounded.sum(dim=1) * self.scales[rows]
        self.packed = torch.ops.onednn.qlinear_prepack(steps, None)
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)
        self.offsets = torch.zeros(len(weight)) if bias is None else bias.detach().float()
        # A layer that narrows follows an activation, whose outputs lie almost all on one side of zero.
        self.is_one_sided = weight.shape[1] > weight.shape[0]
        self.centering = -MIDDLE_LEVEL * self.row_sums

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = inputs.detach().reshape(-1, inputs.shape[-1]).float()
        outputs, step = self._one_sided(tokens) if self.is_one_sided else self._two_sided(tokens)
        return outputs.mul_(step).add_(self.offsets).view(*inputs.shape[:-1], -1).to(inputs.dtype)

    def _two_sided(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The products in units of each token's step, and that step."""
        step = tokens.abs().amax(dim=1, keepdim=True).clamp_(min=SMALLEST_RANGE).div_(MIDDLE_LEVEL - 1)
        levels = (tokens / step).add_(ROUNDER + MIDDLE_LEVEL).view(torch.int32).byte()
        return _multiply(levels, self.packed, self.scales, self.zero_points, self.centering), step

    def _one_sided(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        lowest = tokens.amin(dim=1, keepdim=True).clamp_(max=-SMALLEST_RANGE)
        # One step short of a byte leaves room to put zero on a whole level, as most outputs of a GELU are close to it.
        step = tokens.amax(dim=1, keepdim=True).clamp_(min=0).sub_(lowest).div_(254)
        below_zero = lowest.div_(step).round_()
        levels = (tokens / step).add_(ROUNDER - below_zero).view(torch.int32).byte()
        outputs = _multiply(levels, self.packed, self.scales, self.zero_points, None)
        return outputs.addcmul_(below_zero, self.row_sums), step


class Int8SelfAttention(nn.Module):
    """A SigLIP attention layer that rounds its inputs once, for the queries, keys and values together."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        query, key, value = attention.q_proj, attention.k_proj, attention.v_proj
        self.projection = Int8Linear(
            torch.cat([query.weight * attention.scale, key.weight, value.weight]),
            torch.cat([query.bias * attention.scale, key.bias, value.bias]),
        )
        self.out_proj = Int8Linear(attention.out_proj.weight, attention.out_proj.bias)
        self.num_heads, self.uses_bfloat16 = attention.num_heads, _has_bfloat16_kernels()

    def forward(self, hidden_states: Tensor, **kwargs: Any) -> tuple[Tensor, None]:
        """The attended states. There is no mask: every patch sees every other."""
        heads = self.projection(hidden_states).unflatten(-1, (3, self.num_heads, -1)).permute(2, 0, 3, 1, 4)
        if self.uses_bfloat16:  # plain products take less than half the time of torch's fused attention
            queries, keys, values = heads.to(torch.bfloat16, memory_format=torch.contiguous_format)
            attended = (queries @ keys.mT).softmax(dim=-1) @ values
        else:
            queries, keys, values = heads
            attended = scaled_dot_product_attention(queries, keys, values, scale=1.0)
        return self.out_proj(attended.transpose(1, 2).flatten(2).to(hidden_states.dtype)), None


def _has_bfloat16_kernels() -> bool:
    """Whether oneDNN can use bfloat16 instructions."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16")) and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _multiply(levels: Tensor, packed: Tensor, scales: Tensor, zero_points: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.onednn.qlinear_pointwise(
        levels, 1.0, 0, packed, scales, zero_points, bias, 1.0, 0, torch.float32, "none", [], ""
    )
