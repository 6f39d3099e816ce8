"""Thin and merged checkpoints: which weights are stored, and how they come back."""

import copy
import os
from typing import Any, Self

import torch
from peft.tuners.lora import LoraLayer
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import GenerationConfig, PreTrainedModel
from transformers.utils import SAFE_WEIGHTS_NAME, cached_file

from ..configuration_video_captioning import VideoCaptioningConfig
from .backbones import backbone_weights, without_progress_bars
from .cheap_layers import fold_adapters
from .hub_options import HubOptions, keep_hub_options


def is_backbone_weight(name: str) -> bool:
    return name.startswith(("vision_model.", "language_model.")) and ".lora_" not in name


def format_1_rivals(config: VideoCaptioningConfig) -> nn.Module:
    """Two buffers of format 1 that nothing reads. Stored jobs and indexes know a model by all of its weights."""
    rivals, size = nn.Module(), config.vision_config.hidden_size
    rivals.register_buffer("mean", torch.zeros(size))
    rivals.register_buffer("axes", torch.zeros(config.num_rival_axes, size))
    return rivals


class VideoCaptioningPreTrainedModel(PreTrainedModel):
    """The base class that loads and saves a model whose frozen backbones may live in other repositories."""

    config: VideoCaptioningConfig
    config_class = VideoCaptioningConfig
    hub_options = hub_location = HubOptions()  # until `from_pretrained` gives the model its own

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike, *args: Any, **kwargs: Any) -> Any:
        """Load a checkpoint. A thin one is joined with its backbones, then loaded like any other model."""
        source = pretrained_model_name_or_path
        location = HubOptions.shared(kwargs) | HubOptions.own(kwargs)
        location["force_download"] = kwargs.get("force_download", False)
        config = kwargs.pop("config", None)
        if config is None:
            config, kwargs = cls.config_class.from_pretrained(source, return_unused_kwargs=True, **kwargs)
        if config.self_contained:
            kwargs.update(location)
        else:
            weights = load_file(str(cached_file(source, SAFE_WEIGHTS_NAME, **location)))
            frozen = backbone_weights(config, **HubOptions.shared(location))
            kwargs["state_dict"] = weights | name_as_adapted(frozen, weights)
            kwargs.setdefault("generation_config", GenerationConfig.from_pretrained(source, **location))
        if kwargs.get("device_map") in ("auto", "balanced"):
            kwargs["device_map"] = "sequential"  # a model this small only loses by being spread over several GPUs
        kwargs.setdefault("use_kernels", False)  # on a GPU, transformers would fetch unpinned code from the Hub
        wants_report = kwargs.pop("output_loading_info", False)
        with without_progress_bars():
            model, report = super().from_pretrained(
                source if config.self_contained else None, *args, config=config, output_loading_info=True, **kwargs
            )
        if missing := sorted(report["missing_keys"]):  # transformers would go on with random ones
            raise ValueError(f"{source} lacks {len(missing)} weights that its config calls for, such as {missing[0]}.")
        model.name_or_path = model.config.name_or_path = str(source)
        keep_hub_options(model, location)
        model.freeze_backbones()
        return (model, report) if wants_report else model

    @classmethod
    def from_backbones(cls, config: VideoCaptioningConfig) -> Self:
        """An untrained model around the pretrained backbones that `config` names."""
        model = cls(config)
        model.load_state_dict(name_as_adapted(backbone_weights(config), model.state_dict()), strict=False)
        return model

    def freeze_backbones(self) -> None:
        for name, parameter in self.named_parameters():
            parameter.requires_grad_(not is_backbone_weight(name))

    def save_pretrained(
        self, save_directory: str | os.PathLike, *, merged: bool = False, half: bool = False, **kwargs: Any
    ) -> None:
        """Save the model, thin if it was loaded thin and its backbones are unchanged.

        Args:
            merged: Include the backbones, with the adapter merged in, so that the folder works offline.
            half: Store float16, for half the size. It still loads in the model's present precision.
        """
        weights = kwargs.pop("state_dict", None) or self.state_dict()
        config = copy.deepcopy(self.config)
        config.self_contained = config.self_contained or merged or self._backbones_changed(weights)
        if merged:
            weights, config.lora_rank = self._merge_adapter(weights), 0
        if not config.self_contained:
            weights = {name: weight for name, weight in weights.items() if not is_backbone_weight(name)}
            kwargs.pop("max_shard_size", None)  # a thin checkpoint is always one file
        if half:
            weights = {
                name: weight.half() if weight.is_floating_point() else weight for name, weight in weights.items()
            }
        own_config, self.config = self.config, config
        try:
            with without_progress_bars():
                super().save_pretrained(save_directory, state_dict=weights, **kwargs)
        finally:
            self.config = own_config

    def _backbones_changed(self, weights: dict[str, Tensor]) -> bool:
        try:
            originals = backbone_weights(self.config, **self.hub_options | {"local_files_only": True})
        except OSError:
            return True
        return not all(
            weights[name].is_meta or torch.equal(weights[name].cpu(), original.to(weights[name].dtype))
            for name, original in name_as_adapted(originals, weights).items()
        )

    @torch.no_grad()
    def _merge_adapter(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """A state dict with LoRA folded in. PEFT's own merge would change the model that is being saved."""
        merged = {
            name.replace(".base_layer.", "."): weight for name, weight in weights.items() if ".lora_" not in name
        }
        for name, module in self.named_modules():
            if isinstance(module, LoraLayer):
                merged[f"{name}.weight"] = fold_adapters(module, merged[f"{name}.weight"])
        return merged


def name_as_adapted(frozen: dict[str, Tensor], trained: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rename backbone weights as PEFT does: those of a layer with an adapter move into its `base_layer`."""
    adapted = {name.partition(".lora_")[0] for name in trained if ".lora_" in name}
    renamed = {}
    for name, weight in frozen.items():
        layer, _, kind = name.rpartition(".")
        renamed[f"{layer}.base_layer.{kind}" if layer in adapted else name] = weight
    return renamed
