"""The Hub options that a model was loaded with, kept for the files that are only fetched later."""

import os
from collections.abc import Mapping
from typing import Any

from transformers import AutoModelForImageTextToText


class HubOptions(dict[str, Any]):
    """Keywords of `from_pretrained` that say how to reach the Hub. A pickle of them holds no token."""

    @classmethod
    def shared(cls, kwargs: Mapping[str, Any]) -> HubOptions:
        """Those that apply to every repository, such as a backbone's or Whisper's."""
        return cls._select(kwargs, "cache_dir", "local_files_only", "token")

    @classmethod
    def own(cls, kwargs: Mapping[str, Any]) -> HubOptions:
        """Those that say where in its own repository a model lies."""
        return cls._select(kwargs, "revision", "subfolder")

    @classmethod
    def _select(cls, kwargs: Mapping[str, Any], *names: str) -> HubOptions:
        return cls({name: kwargs[name] for name in names if kwargs.get(name) is not None})

    def __reduce__(self) -> tuple[Any, ...]:
        return HubOptions, ({name: value for name, value in self.items() if not (name == "token" and value)},)


def keep_hub_options(model: Any, kwargs: Mapping[str, Any]) -> None:
    """Note them on the model, because `pipeline()` does not pass them on to the pipeline."""
    model.hub_options, model.hub_location = HubOptions.shared(kwargs), HubOptions.own(kwargs)


class AutoModelForVideoCaptioning(AutoModelForImageTextToText):
    """What `pipeline()` loads a model with, so that a video LLM keeps its Hub options too."""

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike, *args: Any, **kwargs: Any) -> Any:
        """The model, without Hub kernels unless they are asked for."""
        kwargs.setdefault("use_kernels", False)
        # Not `super()`: a repository's own code is looked up by the name of the class.
        model = AutoModelForImageTextToText.from_pretrained(pretrained_model_name_or_path, *args, **kwargs)
        keep_hub_options(model, kwargs)
        return model
