"""The files of a model's repository: weights, card, and the code that runs them without this package."""

import json
import shutil
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCard
from transformers import AutoConfig
from transformers.utils import CONFIG_NAME, PROCESSOR_NAME

from ..configuration_video_captioning import VideoCaptioningConfig
from ..extras import DISTRIBUTION
from ..modeling_video_captioning import VideoCaptioningModel
from ..pipeline_video_captioning import VideoCaptioningPipeline
from ..processing_video_captioning import VideoCaptioningProcessor
from ..text.lexicon import LEXICON_NAME, PACKAGED_LEXICON
from .cards import CARD_NAME, TERMS_HEADING, find_card, hub_name, new_card, with_use
from .flattening import flat_modules, flat_name

ENTRY_POINTS = (VideoCaptioningConfig, VideoCaptioningModel, VideoCaptioningProcessor, VideoCaptioningPipeline)
BACKBONE_FIELDS = ("vision_backbone", "text_backbone")
ORIGIN_FIELDS = ("name_or_path", "_name_or_path")
NO_RECORD = f"""\
# A video captioning model

It says what is seen in a video.

## {TERMS_HEADING}

No record of training came with these weights. If they derive from the model bundled with `video-captioning`, the \
terms of its research data apply, and some allow research or non-commercial use only.
"""


def write_model(source: str, folder: Path, repo_id: str, merged: bool = False, card: ModelCard | None = None) -> None:
    """Write a checkpoint and its card. It is loaded and saved anew, so nothing else in `source` comes along.

    Args:
        source: A folder or Hub id.
        merged: Include the backbones, with the adapter merged in.
        card: By default the one beside the weights.
    """
    config = AutoConfig.from_pretrained(source, trust_remote_code=False)
    if not isinstance(config, VideoCaptioningConfig):
        raise ValueError(f"{source} is a {config.model_type} model, not a video-captioning one.")
    local = [field for field in BACKBONE_FIELDS if not hub_name(getattr(config, field))]
    thin = not (merged or config.self_contained)
    if thin and local:
        raise ValueError(
            f"{source} needs the backbone {getattr(config, local[0])}, which is not on the Hub. "
            "Pass --merged to include its weights."
        )
    card = card or find_card(source) or new_card(config, NO_RECORD)

    VideoCaptioningModel.from_pretrained(source).save_pretrained(folder, merged=merged, half=thin)
    VideoCaptioningProcessor.from_pretrained(source).save_pretrained(folder)
    for path in folder.glob("*config.json"):
        _update_json(path)
    _update_json(folder / CONFIG_NAME, **dict.fromkeys(local))
    with_use(card, repo_id).save(folder / CARD_NAME)


def add_remote_code(folder: Path) -> None:
    """Make a written model load with `trust_remote_code=True`."""
    for name, source in remote_modules().items():
        (folder / name).write_text(source, encoding="utf-8")
    shutil.copyfile(PACKAGED_LEXICON, folder / LEXICON_NAME)
    add_code_licence(folder)
    config, model, processor, pipeline = (f"{flat_name(entry.__module__)}.{entry.__name__}" for entry in ENTRY_POINTS)
    _update_json(
        folder / CONFIG_NAME,
        auto_map={"AutoConfig": config, "AutoModelForImageTextToText": model, "AutoProcessor": processor},
        custom_pipelines={"video-captioning": {"impl": pipeline, "pt": ["AutoModelForImageTextToText"]}},
    )
    _update_json(folder / PROCESSOR_NAME, auto_map={"AutoProcessor": processor})


def add_code_licence(folder: Path) -> None:
    """Write the code's licence. Under the name LICENSE, it would seem to cover the weights too."""
    if text := distribution(DISTRIBUTION).read_text("licenses/LICENSE"):
        (folder / "CODE_LICENSE").write_text(text, encoding="utf-8")


def remote_modules() -> dict[str, str]:
    """The source of each module that inference needs, by its file name in a repository."""
    return flat_modules(entry.__module__ for entry in ENTRY_POINTS)


def _update_json(path: Path, **changes: Any) -> None:
    """Change settings, and drop at every depth the folders that transformers notes having loaded from."""
    settings = json.loads(
        path.read_text(encoding="utf-8"),
        object_hook=lambda items: {key: value for key, value in items.items() if key not in ORIGIN_FIELDS},
    )
    path.write_text(json.dumps(settings | changes, indent=2, sort_keys=True) + "\n", encoding="utf-8")
