"""What a call to the pipeline asks for, checked before any video is read."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from inspect import signature
from typing import Any, Self

from transformers import GenerationConfig, GenerationMixin

from ..events.merging import check_event_limits
from ..generation.triplets import as_triplet
from ..limits import check_count
from ..processing_video_captioning import check_num_frames, check_style
from ..tokens import DEFAULT_STYLE

EVENT_METHODS = ("parallel", "sequence")
CHOSEN_TRIPLET = "auto"
# Options of `generate` that it cannot take as None. To the others, None means "off".
COUNTS = ("num_beams", "num_return_sequences")
# Options of `generate` that need a second model, or that take a prompt apart as text.
UNSUPPORTED_OPTIONS = (
    *("assistant_model", "assistant_early_exit", "guidance_scale", "negative_prompt_ids"),
    *("prompt_lookup_num_tokens", "prefill_chunk_size", "token_healing"),
)
LOADING_OPTIONS = ("quantize", "speech_model", "device", "device_map", "dtype")


@dataclass(frozen=True)
class Request:
    """The pipeline's options. `VideoCaptioningPipeline.__call__` describes each."""

    style: str = DEFAULT_STYLE
    num_frames: int | None = None
    prompt: str | None = None
    return_timestamps: bool = False
    event_method: str | None = None
    min_event_duration: float | None = None
    max_events: int | None = None
    use_speech: bool = False
    subtitles: str | os.PathLike | None = None
    subtitles_beside: bool = False
    steer: bool = True
    return_boxes: bool = False
    return_contact_sheet: bool = False
    return_triplet: bool = False
    triplet: Any = None
    return_duration: bool = False
    return_errors: bool = False
    generation: Mapping[str, Any] = field(default_factory=dict)  # options of `generate`

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """The request for a call's options. Any that is not the pipeline's own is one of `generate`."""
        own = {option.name for option in fields(cls)} - {"generation"}
        options = {name: value for name, value in options.items() if value is not None or name not in {*own, *COUNTS}}
        given = {name: value for name, value in options.items() if name in own}
        if given.get("triplet", CHOSEN_TRIPLET) != CHOSEN_TRIPLET:
            given["triplet"] = as_triplet(given["triplet"])
        return cls(**given, generation={name: value for name, value in options.items() if name not in own})

    def __post_init__(self) -> None:
        check_style(self.style)
        check_event_limits(self.min_event_duration, self.max_events)
        if self.num_frames is not None:
            check_num_frames(self.num_frames)
        for option in fields(self):
            if option.type is bool and (value := getattr(self, option.name)) not in (True, False):
                raise ValueError(f"{option.name} must be True or False, not {value!r}.")
        for name in COUNTS:
            check_count(name, self.generation.get(name, 1))
        if self.event_method not in (None, *EVENT_METHODS):
            raise ValueError(f"event_method must be one of {', '.join(EVENT_METHODS)}, not {self.event_method!r}.")
        if self.subtitles is not None and not isinstance(self.subtitles, str | os.PathLike):
            raise ValueError(f"subtitles must be the path of an SRT or VTT file, not {self.subtitles!r}.")
        if self.subtitles is not None and self.subtitles_beside:
            raise ValueError("Give subtitles or subtitles_beside, not both.")
        if self.return_timestamps and self.generation.get("num_return_sequences", 1) != 1:
            raise ValueError("return_timestamps gives one caption for each event, so num_return_sequences must be 1.")
        if self.return_timestamps and self.triplet not in (None, CHOSEN_TRIPLET):
            raise ValueError('One triplet cannot describe every event. With return_timestamps, use triplet="auto".')
        if self.event_method == "sequence" and self.return_timestamps and self.triplet:
            raise ValueError('triplet goes with event_method="parallel".')

    def check_generation(self, defaults: GenerationConfig) -> None:
        """Refuse a misspelt option now: `generate` would do so only once a long video has been watched."""
        known = {*vars(defaults), *signature(GenerationMixin.generate).parameters, "tokenizer"}
        if unsupported := [name for name in UNSUPPORTED_OPTIONS if self.generation.get(name)]:
            raise ValueError(f"This model does not support {unsupported[0]}: its prompt is a video, not text.")
        for name in sorted(self.generation.keys() - known):
            if name in LOADING_OPTIONS:
                raise ValueError(f"{name} goes to pipeline(), not to a call.")
            similar = get_close_matches(name, [*known, *(option.name for option in fields(self))], n=1, cutoff=0.7)
            raise ValueError(f"There is no option {name}." + (f" Did you mean {similar[0]}?" if similar else ""))

    @property
    def uses_speech(self) -> bool:
        """Whether what is said counts, from Whisper or from subtitles."""
        return self.use_speech or self.subtitles_beside or self.subtitles is not None

    @property
    def explains(self) -> bool:
        """Whether the words must be found in the frames."""
        return self.return_boxes or self.return_contact_sheet
