"""The fast path: a twin of a model, for inference, with cheaper layers in place of its costly ones."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from threading import Lock
from typing import Any, NamedTuple, NoReturn
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d
from transformers import GradientCheckpointingLayer
from transformers.activations import GELUTanh
from transformers.models.siglip.modeling_siglip import SiglipEncoderLayer

from ..model.cheap_layers import float_linear, replace_linears, share_weights, split_rows
from ..model.concepts import ConceptTagger
from ..model.features import EncodedFrames
from ..modeling_video_captioning import VideoCaptioningModel, VideoFeatures
from .int8 import Int8Linear, Int8SelfAttention, has_int8_kernels
from .mapped_weights import MappedWeights

# The parts whose weights a twin copies. It shares the rest.
COPIED_PARTS = ("vision_model.", "language_model.", "vocabulary.")
CELLS = 14  # across a frame: one for each of the encoder's patches
# Five grey levels, on the pixels' scale of -1 to 1. At 0.1, frames that differ in what they show begin to pass.
MAX_CHANGE = 0.04


class _Kept(NamedTuple):
    twin: VideoCaptioningModel
    state: list[Any]
    weights: list[Tensor]  # held, so that no new weight can turn up at the address of an old one


_twins: WeakKeyDictionary[nn.Module, _Kept] = WeakKeyDictionary()
_building = Lock()


def fast_model(model: VideoCaptioningModel) -> VideoCaptioningModel:
    """A twin of `model` with the same methods: int8 on an x86 CPU, half precision on a CUDA GPU.

    It shares every weight that it does not replace, and `model` is left as it is. Call this before each use: the
    twin is kept, and rebuilt once a weight has changed or moved. On other hardware, and for a model that is spread
    over devices or inside a wrapper, it returns `model` itself.
    """
    if isinstance(model, Twin) or not hasattr(type(model), "encode_videos"):
        return model
    weights = dict(chain(model.named_parameters(), model.named_buffers()))
    device, *other_devices = {weight.device for weight in weights.values()}
    if other_devices or not (device.type == "cuda" or (device.type == "cpu" and has_int8_kernels())):
        return model
    with _building, torch.inference_mode(False), torch.no_grad(), torch.autocast(device.type, enabled=False):
        state = _state(weights)
        if model not in _twins or _twins[model].state != state:
            twin = half_twin(model) if device.type == "cuda" else int8_twin(model)
            _twins[model] = _Kept(twin, state, [weight.detach() for weight in weights.values()])
        twin = _twins[model].twin
    twin.generation_config = model.generation_config
    return twin


def _state(weights: dict[str, Tensor]) -> list[Any]:
    versions = [(weight.data_ptr(), weight.is_inference() or weight._version) for weight in weights.values()]
    # Fused optimisers, which the Trainer uses, change a weight without counting a new version.
    trained = [weight for name, weight in weights.items() if weight.requires_grad and name.startswith(COPIED_PARTS)]
    sums = [weight.sum(dtype=torch.float32) for weight in trained]
    return [versions, torch.stack(sums).tolist() if sums else []]


class Twin(VideoCaptioningModel):
    """A model that runs like the one that it was made from, but cannot be saved."""

    def save_pretrained(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError("The result of fast_model() only runs. Save the model that it was made from.")


class Int8Twin(Twin):
    """The twin for a CPU, which works on one frame and one video at a time.

    A CPU gains nothing from more. And float sums differ in their last bit with the size of a batch, which rounding
    to int8 would magnify until a video's caption depended on its neighbours.
    """

    def encode(self, pixel_values: Tensor) -> EncodedFrames:
        encode = super().encode
        return EncodedFrames.join([encode(frame.contiguous()) for frame in pixel_values.split(1)])

    def encode_videos(self, pixel_values: Tensor, frame_mask: Tensor) -> list[EncodedFrames]:
        """Each video's embeddings. A frame that looks like another of its video takes that one's."""
        videos = []
        for padded, is_real in zip(pixel_values, frame_mask, strict=True):
            frames = padded[is_real]
            encoded, rows = frames_to_encode(frames).unique(return_inverse=True)
            videos.append(self.encode(frames[encoded])[rows])
        return videos

    def fuse_videos(self, videos: Sequence[EncodedFrames]) -> VideoFeatures:
        fuse_videos = super().fuse_videos
        return VideoFeatures.join([fuse_videos([video]) for video in videos])


class _FixedTagger(ConceptTagger):
    """A tagger whose table is normalised once."""

    unit_table: Tensor

    def embeds(self, rows: Tensor | list[int] | slice = slice(None)) -> Tensor:
        return self.unit_table[rows]


def int8_twin(model: VideoCaptioningModel) -> VideoCaptioningModel:
    """A twin with the backbones' linear layers and the output head in int8."""
    twin, mapped = _start_twin(model, Int8Twin), MappedWeights()
    rows = twin.vocabulary.output_rows(twin.get_input_embeddings())
    mapped.release(model.get_input_embeddings().parameters())
    for name, block in list(twin.named_modules()):
        if isinstance(block, SiglipEncoderLayer):
            if all(type(projection) is nn.Linear for projection in block.self_attn.children()):
                block.self_attn = Int8SelfAttention(block.self_attn)
            if isinstance(block.mlp.activation_fn, GELUTanh):
                block.mlp.activation_fn = nn.GELU()  # within 0.0005 of the tanh form, and five times as fast
        if isinstance(block, GradientCheckpointingLayer):  # one block of either backbone
            replace_linears(block, Int8Linear)
            mapped.release(model.get_submodule(name).parameters())
    replace_linears(twin.vision_model.head.mlp, Int8Linear)
    mapped.release(model.vision_model.head.mlp.parameters())
    twin.vocabulary.fixed_rows = split_rows(rows, twin.language_model, Int8Linear, torch.float32)
    return twin


def half_twin(model: VideoCaptioningModel) -> VideoCaptioningModel:
    """A twin with the backbones in half precision. The small trained parts and the logits keep theirs."""
    twin, dtype = _start_twin(model, Twin), torch.float16 if model.dtype == torch.float32 else model.dtype
    twin.vocabulary.fixed_rows = twin.vocabulary.output_rows(twin.get_input_embeddings())
    replace_linears(twin.language_model, partial(float_linear, dtype=dtype))
    twin.vision_model.to(dtype)
    twin.language_model.to(dtype)
    return twin


def _start_twin(model: VideoCaptioningModel, twin_class: type[Twin]) -> VideoCaptioningModel:
    twin = share_weights(model)
    is_subclass = VideoCaptioningModel in type(model).__mro__[1:]  # whose methods the twin must keep
    twin.__class__ = type(twin_class.__name__, (twin_class, type(model)), {}) if is_subclass else twin_class
    twin.vision_model.use_head = False  # `encode_frames` pools the frame along with its regions
    twin.tagger.unit_table = twin.tagger.embeds()
    twin.tagger.__class__ = _FixedTagger
    return twin


def frames_to_encode(pixel_values: Tensor) -> Tensor:
    """For each of a video's frames, the index of the frame to encode in its place: the last one encoded, or itself.

    The cell that changed most decides, so that a small thing that moves in a still scene is seen.
    """
    encoded = [0]
    for index in range(1, len(pixel_values)):
        changes = adaptive_avg_pool2d((pixel_values[index] - pixel_values[encoded[-1]]).abs_(), CELLS).mean(dim=0)
        encoded.append(encoded[-1] if changes.max() <= MAX_CHANGE else index)
    return torch.tensor(encoded)
