"""Copies of a model's parts, for inference, whose linear layers compute in fewer bits."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from .vocabulary import OutputRows

type MakeLinear = Callable[[Tensor, Tensor | None], nn.Module]  # from a weight and a bias
# GPT-2's last state is 100 times larger in a few channels than in the rest, so the head keeps those in float.
FLOAT_CHANNELS = 16


def share_weights[Module: nn.Module](model: Module) -> Module:
    """New modules around the same memory, so that replacing or casting them leaves `model` alone."""
    shared: dict[int, Any] = {id(buffer): buffer for buffer in model.buffers()}
    shared |= {id(weight): nn.Parameter(weight.detach(), requires_grad=False) for weight in model.parameters()}
    shared |= {id(module.config): module.config for module in model.modules() if hasattr(module, "config")}
    return copy.deepcopy(model, shared).eval()


def fold_adapters(layer: LoraLayer, weight: Tensor) -> Tensor:
    """The base layer's `weight` plus what the adapters in use add to it. Neither argument is changed."""
    if not (layer.merged or layer.disable_adapters):
        for adapter in layer.lora_A.keys() & layer.active_adapters:
            weight = layer.get_delta_weight(adapter).to(weight).add_(weight)
    return weight


def replace_linears(module: nn.Module, make: MakeLinear) -> None:
    """Swap each linear layer for `make(weight, bias)`, with its adapters folded in. Unusual layers stay."""
    child: Any
    for name, child in module.named_children():
        layer: Any = child.base_layer if isinstance(child, LoraLayer) and not child.lora_variant else child
        if type(layer) in (nn.Linear, Conv1D):
            weight = layer.weight if layer is child else fold_adapters(child, layer.weight)
            setattr(module, name, make(weight.T if isinstance(layer, Conv1D) else weight, layer.bias))
        elif not hasattr(child, "base_layer"):
            replace_linears(child, make)


def float_linear(weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=bias is not None, device="meta")
    weights = {"weight": weight.to(dtype)} | ({} if bias is None else {"bias": bias.to(dtype)})
    layer.load_state_dict(weights, assign=True)
    return layer.requires_grad_(False)


@dataclass(frozen=True)
class SplitRows(OutputRows):
    """Output rows that score in few bits. `weight` has only the channels that stay in float."""

    float_channels: Tensor
    mean_row: Tensor
    rest: nn.Module
    rest_dtype: torch.dtype

    def score(self, hidden_states: Tensor) -> Tensor:
        large, small = hidden_states[..., self.float_channels], hidden_states.index_fill(-1, self.float_channels, 0)
        return super().score(large) + self.rest(small.to(self.rest_dtype)) + small @ self.mean_row.T


def split_rows(rows: OutputRows, decoder: Any, make: MakeLinear, dtype: torch.dtype) -> SplitRows:
    """`rows`, whose weight this uses up, on a layer from `make` that takes inputs of `dtype`."""
    words = rows.weight[None, :8].to(decoder.get_input_embeddings().weight)
    norms = decoder(inputs_embeds=words).last_hidden_state[0].float().norm(dim=0)
    channels = norms.topk(FLOAT_CHANNELS).indices
    large, mean_row = rows.weight[:, channels], rows.weight.mean(dim=0, keepdim=True)
    rest = make(rows.weight.sub_(mean_row).index_fill_(1, channels, 0), None)
    return SplitRows(rows.token_ids, large, rows.bias, channels, mean_row, rest, dtype)


def cast_once[Module: nn.Module](decoder: Module, rows: OutputRows) -> tuple[Module, OutputRows]:
    """The decoder and head for a search under autocast, which would cast every frozen weight again at each step."""
    device = rows.weight.device.type
    dtype = torch.get_autocast_dtype(device)
    make, decoder = partial(float_linear, dtype=dtype), share_weights(decoder)
    with torch.autocast(device, enabled=False):
        replace_linears(decoder, make)
    return decoder, split_rows(rows, decoder, make, dtype)
