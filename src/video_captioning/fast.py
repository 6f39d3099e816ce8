"""The fast path: a twin of a model, for inference, with cheaper layers in place of its costly ones."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from threading import Lock
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from transformers.activations import GELUTanh
from transformers.pytorch_utils import Conv1D

from .features import EncodedFrames
from .int8 import Int8Linear, has_int8_kernels
from .modeling_video_captioning import VideoCaptioningModel, VideoFeatures
from .repeated_frames import choose_stand_ins
from .vocabulary import OutputRows

# GPT-2's last state is 100 times larger in a few channels than in the rest, so the head keeps those in float.
FLOAT_CHANNELS = 16

_twins: WeakKeyDictionary[nn.Module, tuple[list[Any], VideoCaptioningModel]] = WeakKeyDictionary()
_building = Lock()


def fast_model(model: VideoCaptioningModel) -> VideoCaptioningModel:
    """A twin of `model` with the same methods: int8 on an x86 CPU, half precision on a CUDA GPU.

    It shares every weight that it does not replace, and `model` is left as it is. Call this before each use: the
    twin is kept, and rebuilt once a weight has changed or moved. On other hardware, and for a model that is spread
    over devices, it returns `model` itself.
    """
    tensors = list(chain(model.parameters(), model.buffers()))
    device, *other_devices = {tensor.device for tensor in tensors}
    if other_devices or not (device.type == "cuda" or (device.type == "cpu" and has_int8_kernels())):
        return model
    state: list[Any] = [(tensor.data_ptr(), tensor.is_inference() or tensor._version) for tensor in tensors]
    # Fused optimisers, which the Trainer uses, change a weight without counting a new version.
    copied = chain(model.vision_model.parameters(), model.language_model.parameters(), model.vocabulary.parameters())
    sums = [weight.detach().sum(dtype=torch.float32) for weight in copied if weight.requires_grad]
    state += torch.stack(sums).tolist() if sums else []
    with _building, torch.inference_mode(False), torch.no_grad():
        if model not in _twins or _twins[model][0] != state:
            _twins[model] = state, half_twin(model) if device.type == "cuda" else int8_twin(model)
        twin = _twins[model][1]
    twin.generation_config = model.generation_config
    return twin


class Twin(VideoCaptioningModel):
    """Runs like the model that it was made from, but cannot stand in for it on disk."""

    def save_pretrained(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError("The result of fast_model() only runs. Save the model that it was made from.")


class Int8Twin(Twin):
    """Works on one frame and one video at a time.

    A CPU gains nothing from more. And float sums differ in their last bit with the size of a batch, which rounding
    to int8 would magnify until a video's caption depended on its neighbours.
    """

    def encode(self, pixel_values: Tensor) -> EncodedFrames:
        encode = super().encode
        return EncodedFrames.join([encode(frame.contiguous()) for frame in pixel_values.split(1)])

    def encode_videos(self, pixel_values: Tensor, frame_mask: Tensor) -> list[EncodedFrames]:
        """A frame that looks like another of its video takes that one's embeddings."""
        videos = []
        for padded, is_real in zip(pixel_values, frame_mask, strict=True):
            frames = padded[is_real]
            encoded, rows = choose_stand_ins(frames).unique(return_inverse=True)
            videos.append(self.encode(frames[encoded])[rows])
        return videos

    def fuse_videos(self, videos: Sequence[EncodedFrames]) -> VideoFeatures:
        fuse_videos = super().fuse_videos
        return VideoFeatures.join([fuse_videos([video]) for video in videos])


class SigmoidGelu(nn.Module):
    """The tanh form of GELU, written with a sigmoid: the same function, in less than half of torch's CPU time."""

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.square().mul_(0.0713548163).add_(1.5957691216).mul_(inputs).sigmoid_().mul_(inputs)


@dataclass(frozen=True)
class Int8Rows(OutputRows):
    """Output rows that score in int8. `weight` has only the columns that stay in float."""

    float_channels: Tensor
    mean_row: Tensor
    rest: Int8Linear

    def score(self, hidden_states: Tensor) -> Tensor:
        large, small = hidden_states[..., self.float_channels], hidden_states.index_fill(-1, self.float_channels, 0)
        return super().score(large) + self.rest(small) + small @ self.mean_row.T


def int8_twin(model: VideoCaptioningModel) -> VideoCaptioningModel:
    twin = _share_weights(model, Int8Twin)
    _replace_linears(twin.vision_model.encoder, Int8Linear)
    _replace_linears(twin.language_model, Int8Linear)
    for layer in twin.vision_model.encoder.layers:
        if isinstance(layer.mlp.activation_fn, GELUTanh):
            layer.mlp.activation_fn = SigmoidGelu()

    rows = twin.vocabulary.output_rows(twin.get_input_embeddings())
    states = twin.language_model(inputs_embeds=rows.weight[None, :8].to(model.dtype)).last_hidden_state[0]
    channels = states.float().norm(dim=0).topk(FLOAT_CHANNELS).indices
    large = rows.weight[:, channels]
    mean_row = rows.weight.mean(dim=0, keepdim=True)
    rest = Int8Linear(rows.weight.sub_(mean_row).index_fill_(1, channels, 0))
    twin.vocabulary.fixed_rows = Int8Rows(rows.token_ids, large, rows.bias, channels, mean_row, rest)
    return twin


def half_twin(model: VideoCaptioningModel) -> VideoCaptioningModel:
    """The backbones in half precision. The small trained parts and the logits keep theirs."""
    twin = _share_weights(model, Twin)
    twin.vocabulary.fixed_rows = twin.vocabulary.output_rows(twin.get_input_embeddings())
    _replace_linears(twin.language_model, _float_linear)
    if model.dtype == torch.float32:
        twin.vision_model.half()
        twin.language_model.half()
    return twin


def _share_weights(model: VideoCaptioningModel, twin_class: type[Twin]) -> VideoCaptioningModel:
    """New modules around the same memory, so that replacing or casting them leaves `model` alone."""
    shared: dict[int, Any] = {id(buffer): buffer for buffer in model.buffers()}
    shared |= {id(weight): nn.Parameter(weight.detach(), requires_grad=False) for weight in model.parameters()}
    twin = copy.deepcopy(model, shared | {id(model.config): model.config})
    twin.__class__ = twin_class
    twin.vision_model.use_head = False  # `encode_frames` pools the frame along with its regions
    return twin.eval()


def _replace_linears(module: nn.Module, make: Callable[[Tensor, Tensor | None], nn.Module]) -> None:
    """Swap each linear layer for `make(weight, bias)`, with its adapter folded in."""
    for name, child in module.named_children():
        layer = getattr(child, "base_layer", child)
        if not isinstance(layer, nn.Linear | Conv1D):
            _replace_linears(child, make)
            continue
        weight = layer.weight if layer is child else layer.weight + child.get_delta_weight("default")
        setattr(module, name, make(weight.T if isinstance(layer, Conv1D) else weight, layer.bias))


def _float_linear(weight: Tensor, bias: Tensor | None) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=bias is not None, device="meta")
    layer.load_state_dict({"weight": weight} | ({} if bias is None else {"bias": bias}), assign=True)
    return layer.requires_grad_(False)
