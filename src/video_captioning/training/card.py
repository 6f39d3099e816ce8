"""The model card of a training run, written from its recipe and its logs."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import ModelCard

from ..bundled import BUNDLED_NAME, locate_model
from ..configuration_video_captioning import VideoCaptioningConfig
from ..publishing.cards import CARD_NAME, TERMS_HEADING, find_card, hub_name, new_card, section
from .groups import Group
from .recipe import Recipe, Source

History = Sequence[Mapping[str, Any]]

INHERITED_METADATA = ("license", "license_name", "license_link")
# Any other text in a recipe may be a path, an address or a token, so the card leaves it out.
PUBLIC_TEXT = {"style", "distillation_loss", "lr_scheduler_type", "decay_type", "optim", "metric_for_best_model"}
MODEL_NAMES = {"init_from", "teacher", "vision_backbone", "text_backbone"}
TIMINGS = ("_runtime", "_per_second", "_time")
TEXT = """\
# A video captioning model

It says what is seen in a video. {origin}

## Results

{results}

## {terms_heading}

{terms}

## Limits and bias

Captions can be wrong, and they repeat the habits of the training captions, such as saying "man" or "woman" from \
appearance. This run did not measure bias. Have a person check captions before they are published.

## Recipe

Paths and other free text are left out.

```yaml
{recipe}```
"""


def write_card(
    folder: Path,
    recipe: Recipe,
    config: VideoCaptioningConfig,
    groups: Mapping[str, Sequence[Group]],
    histories: Mapping[str, History],
) -> None:
    """Write README.md beside a trained model.

    Args:
        groups: What each of the recipe's sources held.
        histories: Each stage's `TrainerState.log_history`.
    """
    parent = find_card(locate_model(recipe.init_from)) if recipe.init_from else None
    inherited = parent.data.to_dict() if parent else {}
    earlier = inherited.get("datasets", [])
    own = [name for source in recipe.sources.values() if (name := _hub_dataset(source, recipe.data_dir))]
    text = TEXT.format(
        origin=_origin(recipe, config),
        results=_results(recipe, histories),
        terms_heading=TERMS_HEADING,
        terms=_terms(recipe, groups, parent),
        recipe=yaml.safe_dump(_public_settings(recipe.model_dump(mode="json", exclude_unset=True)), sort_keys=False),
    )
    card = new_card(
        config,
        text,
        base_model=hub_name(recipe.init_from),
        datasets=list(dict.fromkeys([*own, *([earlier] if isinstance(earlier, str) else earlier)])),
        **{key: inherited.get(key) for key in INHERITED_METADATA},
    )
    card.save(folder / CARD_NAME)


def _model_name(name: str | None) -> str:
    if name == BUNDLED_NAME:
        return "the model bundled with `video-captioning`"
    return f"`{name}`" if hub_name(name) else "a local model"


def _hub_dataset(source: Source, data_dir: Path) -> str | None:
    return None if (data_dir / source.path).exists() else hub_name(source.path)


def _origin(recipe: Recipe, config: VideoCaptioningConfig) -> str:
    start = f"fine-tuned from {_model_name(recipe.init_from)}" if recipe.init_from else "trained from the start"
    return (
        f"It was {start}. Its image encoder is {_model_name(config.vision_backbone)} "
        f"and its decoder is {_model_name(config.text_backbone)}."
    )


def _results(recipe: Recipe, histories: Mapping[str, History]) -> str:
    rows = []
    for stage, history in histories.items():
        last = {
            name: (entry["step"], value)
            for entry in history
            for name, value in entry.items()
            if name in ("loss", "train_loss") or (name.startswith("eval_") and not name.endswith(TIMINGS))
        }
        rows += [(stage, name, f"{step:,}", f"{value:.4g}") for name, (step, value) in last.items()]
    method = (
        "Those that start with `eval_` come from the recipe's validation data, and CIDEr-D uses greedy search."
        if recipe.validation
        else "The recipe had no validation data, so they say nothing about unseen videos."
    )
    table = _table(("Stage", "Figure", "Step", "Value"), rows)
    return f"{table}\n\nThese are the last figures that the Trainer logged in each stage. {method}"


def _terms(recipe: Recipe, groups: Mapping[str, Sequence[Group]], parent: ModelCard | None) -> str:
    rows = [
        (
            name,
            _hub_dataset(recipe.sources[name], recipe.data_dir) or "local files",
            f"{sum(bool(group.video_key) for group in held):,}",
            f"{sum(len(group.captions) for group in held):,}",
        )
        for name, held in groups.items()
    ]
    parts = [_table(("Source", "From", "Videos", "Captions"), rows), "Each source's terms apply to these weights."]
    if recipe.init_from:
        start = f"The weights started from {_model_name(recipe.init_from)}, so the terms of its data apply too."
        terms = section(parent, TERMS_HEADING) if parent else ""
        quoted = "\n".join(f"> {line}".rstrip() for line in terms.splitlines())
        parts += [f"{start} Its card says:", quoted] if terms else [f"{start} No record of them came with it."]
    return "\n\n".join(parts)


def _public_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    public: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            public[key] = _public_settings(value)
        elif key in MODEL_NAMES:
            public[key] = value if value in (None, BUNDLED_NAME) or hub_name(value) else "local"
        elif isinstance(value, int | float) or key in PUBLIC_TEXT:
            public[key] = value
    return public


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
