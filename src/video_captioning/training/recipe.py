"""A training recipe: its YAML layout, its checks and command-line overrides."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)
from ruamel.yaml import YAML, YAMLError

from ..processing_video_captioning import MAX_FRAMES

# YAML 1.2, where 3e-4 is a number; PyYAML would read it as text.
_YAML = YAML(typ="safe")

Share = Annotated[float, Field(ge=0, le=1)]
Folder = Annotated[Path, BeforeValidator(lambda name: None if name is None else Path(str(name)).expanduser())]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Source(Section):
    """Captioned videos, images or embeddings, or text alone."""

    path: str  # a folder or file under `data_dir`, or a Hub dataset
    name: str | None = None  # a Hub dataset's configuration
    split: str = "train"
    where: dict[str, list[str]] = {}  # keep the rows whose column has one of these values
    style: Literal["auto", "consensus", "detailed", "concise", "plain"] = "auto"
    crowd_text: bool = False  # repair spelling and case, and drop coarse sentences
    curate: bool = False  # replace people's names and, for the detailed style, keep only confirmed sentences
    fraction: Annotated[float, Field(gt=0, le=1)] = 1.0  # of the videos, for few-shot training
    videos: str | None = None  # the folder with the videos of a timeline file
    narrated: bool = False  # learn from speech: the subtitles beside each video, or else Whisper's transcript


class Objective(Section):
    """The weight of each loss. A part of the model that no loss uses stays frozen."""

    captions: NonNegativeFloat = 1.0
    label_smoothing: Share = 0.1
    concepts: NonNegativeFloat = 0.0
    boundaries: NonNegativeFloat = 0.0
    times: NonNegativeFloat = 0.2  # of the time tokens, wherever the captions loss meets a sequence of events
    distillation: NonNegativeFloat = 0.0
    distillation_loss: Literal["cosine", "l2"] = "cosine"
    distilled_captions: PositiveInt = 8  # in each batch; the teacher costs as much for a word as training on it
    teacher: str = "openai-community/gpt2"
    reconstruction: NonNegativeFloat = 0.0
    checker: NonNegativeFloat = 0.0
    choices: NonNegativeFloat = 0.0
    self_critical: NonNegativeFloat = 0.0
    samples_per_video: Annotated[int, Field(ge=2)] = 5
    max_sample_tokens: PositiveInt = 20  # a whole batch waits for its longest sample
    specificity: NonNegativeFloat = 0.1  # of the self-critical reward, beside CIDEr-D, for the detailed style
    contrast: NonNegativeFloat = 0.0  # likewise, for picking the video out of its batch
    fit: NonNegativeFloat = 0.0  # likewise, for the text tower's cosine to the frames. It replaces CIDEr-D
    fluency: NonNegativeFloat = 0.0  # likewise, for the teacher's mean log probability
    drift: NonNegativeFloat = 0.0  # a sample's cost for each nat that it has gained since the stage began

    @property
    def uses_decoder(self) -> bool:
        return bool(self.captions or self.self_critical)

    @model_validator(mode="after")
    def _check_losses(self) -> Self:
        if not self.captions and (self.distillation or self.reconstruction or self.choices):
            raise ValueError("distillation, reconstruction and choices need the captions loss")
        trains_the_rest = self.uses_decoder or self.concepts or self.boundaries
        if self.checker and trains_the_rest:
            raise ValueError("the checker trains in a stage of its own, with captions: 0")
        if not (self.checker or trains_the_rest):
            raise ValueError("every loss has the weight 0")
        return self


class Sampling(Section):
    """How one training example is drawn. Noise is a length relative to the unit embedding it is added to."""

    captions_per_video: PositiveInt = 5
    video_noise: NonNegativeFloat = 0.3
    text_noise: NonNegativeFloat = 1.1
    fitted_stand_ins: bool = False  # map sentences to frames as the recipe's pictures do, in place of `text_noise`
    empty_video_rate: Share = 0.02
    joined_rate: Share = 0.0  # of the clips, joined end to end into a sequence of events
    sequence_rate: Share = 0.5  # of the timelines, as a sequence and not as one event
    speech_rate: Share = 0.0  # of the clips, given other captions and unrelated talk as their speech
    triplet_rate: Share = 0.8  # of the captions that have a triplet, prompted with it
    chosen_share: Share = 0.35  # of a video's captions, that teach each style
    opposites: list[tuple[str, str]] = []  # phrases that swap when a clip is played backwards


class Stage(Section):
    """One run of the Trainer, continuing from the stage before."""

    shares: dict[str, NonNegativeFloat] = {}  # of the examples, by source; by default, in proportion to size
    objective: Objective = Objective()
    sampling: Sampling = Sampling()
    trainer: dict[str, Any] = {}  # transformers.TrainingArguments


class Recipe(Section):
    """Everything that one training run needs. docs/training.md explains the fields."""

    output_dir: Folder
    data_dir: Folder = Path()
    cache_dir: Folder | None = None
    seed: int = 0
    init_from: str | None = None  # a checkpoint, or "bundled"; by default a new model
    model: dict[str, Any] = {}  # VideoCaptioningConfig, for a new model
    generation: dict[str, Any] = {}  # GenerationConfig
    num_frames: PositiveInt = 6
    timeline_frames: Annotated[int, Field(ge=1, le=MAX_FRAMES)] = 100
    min_token_count: PositiveInt = 1  # rarer tokens are left out of the output head
    unsaid_words: list[str] = []  # the token that starts each is taken out of the output head
    sources: Annotated[dict[str, Source], Field(min_length=1)]
    validation: Source | None = None
    stages: Annotated[dict[str, Stage], Field(min_length=1)]

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        if self.init_from and self.model:
            raise ValueError("`model` describes a new model, so it cannot go with `init_from`")
        for name, stage in self.stages.items():
            if unknown := stage.shares.keys() - self.sources.keys():
                raise ValueError(
                    f"stage {name} has shares for {sorted(unknown)}; the sources are {list(self.sources)}"
                )
            if stage.shares and not any(stage.shares.values()):
                raise ValueError(f"every share of stage {name} is zero")
        return self


def load_recipe(path: Path, overrides: Sequence[str] = ()) -> Recipe:
    """Read a recipe, then apply overrides such as `stages.captions.trainer.max_steps=100`."""
    try:
        settings = _YAML.load(path.read_bytes())
        if not isinstance(settings, dict):
            raise ValueError("a recipe is a YAML mapping")
        for override in overrides:
            settings = _overridden(settings, override)
        return Recipe.model_validate(settings)
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, item['loc'])) or 'recipe'}: {item['msg']}" for item in error.errors()]
        raise ValueError(f"{path}: {'; '.join(problems)}") from error
    except (ValueError, YAMLError) as error:
        raise ValueError(f"{path}: {error}") from error


def _overridden(settings: Any, override: str) -> dict[str, Any]:
    """A changed copy, because YAML anchors make several stages share one mapping."""
    key, separator, value = override.partition("=")
    if not separator or not isinstance(settings, dict):
        raise ValueError(f"cannot apply the override {override!r}; write it as section.key=value")
    first, dot, rest = key.partition(".")
    changed = _overridden(settings.get(first) or {}, f"{rest}={value}") if dot else _YAML.load(value)
    return {**settings, first: changed}
