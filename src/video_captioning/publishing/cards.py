"""Model cards: reading one, the metadata that all of ours share, and the section on use."""

import re
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCard, ModelCardData
from transformers.utils import cached_file
from yaml import YAMLError

from ..bundled import HUB_ID
from ..configuration_video_captioning import VideoCaptioningConfig
from ..extras import install_command

CARD_NAME = "README.md"
TERMS_HEADING = "Training data and terms"
USE_HEADING = "Use"
USE = """\
With the `video-captioning` package:

```python
import video_captioning  # registers the task
from transformers import pipeline

captioner = pipeline("video-captioning", model="{repo_id}")
captioner("clip.mp4")
```

Without it, the code in this repository does the same on Python 3.15 or later:

```bash
{install}
```

```python
from transformers import pipeline

captioner = pipeline("video-captioning", model="{repo_id}", trust_remote_code=True)
captioner("clip.mp4")
```"""


def hub_name(name: str | None) -> str | None:
    """`name` if it is a Hub id. The name of a local folder is private, and of no use to anyone else."""
    return name if name and re.fullmatch(HUB_ID, name) and not Path(name).exists() else None


def new_card(config: VideoCaptioningConfig, text: str, **metadata: Any) -> ModelCard:
    """A card with the Hub's metadata for this kind of model. Empty values are left out."""
    shared: dict[str, Any] = {
        "library_name": "transformers",
        "pipeline_tag": "video-text-to-text",  # the nearest of the Hub's fixed tasks
        "tags": ["video-captioning"],
        "base_model": [name for name in (config.vision_backbone, config.text_backbone) if hub_name(name)],
    }
    values = shared | {key: value for key, value in metadata.items() if value}
    if values["base_model"]:
        values["base_model_relation"] = "finetune"  # the Hub would call a model with two bases a merge
    data = ModelCardData(**{key: value for key, value in values.items() if value})
    return ModelCard(f"---\n{data.to_yaml()}\n---\n\n{text.strip()}\n")


def read_card(path: Path) -> ModelCard:
    try:
        return ModelCard(path.read_text(encoding="utf-8-sig"))
    except (ValueError, YAMLError) as error:
        raise ValueError(f"{path} is not a model card in UTF-8 with valid YAML metadata: {error}") from error


def find_card(model: str) -> ModelCard | None:
    """The card of a model's folder or Hub repository, if it has one."""
    path = cached_file(model, CARD_NAME, _raise_exceptions_for_missing_entries=False)
    return read_card(Path(path)) if path else None


def section(card: ModelCard, heading: str) -> str:
    """The text under a second-level heading; empty if the card has none of that name."""
    match = _section_pattern(heading).search(card.text)
    return match["text"].strip() if match else ""


def with_use(card: ModelCard, repo_id: str) -> ModelCard:
    """The card with a first section that loads `repo_id`, in place of one from an earlier upload."""
    text = _section_pattern(USE_HEADING).sub(
        lambda match: "" if match["text"].strip().startswith(USE.splitlines()[0]) else match[0], card.text
    )
    introduction, heading, rest = text.partition("\n## ")
    use = USE.format(repo_id=repo_id, install=install_command())
    text = f"{introduction.rstrip()}\n\n## {USE_HEADING}\n\n{use}\n{heading}{rest}"
    return ModelCard(f"---\n{card.data.to_yaml()}\n---\n{text}")


def _section_pattern(heading: str) -> re.Pattern[str]:
    return re.compile(
        rf"^## {re.escape(heading)} *\n(?P<text>.*?)(?=^## |\Z)", re.MULTILINE | re.DOTALL | re.IGNORECASE
    )
