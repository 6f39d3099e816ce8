"""The decoding policy: how captions are written, resolved once from the model's settings and the caller's."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self

from transformers import GenerationConfig

from ..limits import check_count
from ..modeling_video_captioning import VideoCaptioningModel
from ..tokens import DEFAULT_STYLE

BEAMS_PER_CAPTION = 4
# The values at which an option of `generate` does nothing.
NEUTRAL_OPTIONS = {
    **dict.fromkeys(("repetition_penalty", "encoder_repetition_penalty", "length_penalty", "temperature"), 1.0),
    **dict.fromkeys(("top_p", "typical_p"), 1.0),
    **dict.fromkeys(("logits_processor", "sequence_bias", "bad_words_ids", "suppress_tokens"), []),  # noqa: RUF024
    "encoder_no_repeat_ngram_size": 0,
}


@dataclass(frozen=True)
class DecodingPolicy:
    """All that decides a caption's words beside the weights and the inputs.

    Attributes:
        options: The options of `generate`, on top of the model's `generation_config`.
        num_captions: How many captions to keep for each video.
        num_beams: The width of the search. It is 1 when candidates are drawn or sampled.
        num_draws: How many candidates are drawn in place of a search, or 0.
        checks: Whether the checker ranks the candidates.
        steers: Whether naming a thing that is not seen has a cost.
        seed: Chooses the draws. Only training changes it.
    """

    style: str
    options: Mapping[str, Any]
    num_captions: int
    num_beams: int
    num_draws: int
    checks: bool
    steers: bool
    seed: int = 0

    @classmethod
    def resolve(
        cls,
        model: VideoCaptioningModel,
        style: str = DEFAULT_STYLE,
        options: Mapping[str, Any] = MappingProxyType({}),
        steer: bool = True,
        follows_triplet: bool = False,
    ) -> Self:
        """The policy for a style and the caller's options of `generate`.

        The detailed style draws candidates and checks them. At a `candidate_temperature` of 0, with `num_beams`, or
        for several captions, which draws might not give, it checks beams. A caller who samples, or says how to rank by
        length, gets what `generate` finds. A triplet says what to name, so it is neither checked nor steered.
        """
        config, defaults = model.config, model.generation_config
        resolved, num_captions = search_options(options, defaults)
        settings = defaults.to_diff_dict() | resolved
        is_ranked_by_caller = settings.get("do_sample") or settings.get("length_penalty") not in (None, 1.0)
        checks = style == "detailed" and config.has_checker and not (follows_triplet or is_ranked_by_caller)
        num_beams, num_draws = settings.get("num_beams") or 1, 0
        if checks and "num_beams" not in resolved and config.candidate_temperature:
            num_beams, num_draws = 1, config.num_candidates
            resolved |= {"do_sample": True, "top_k": 0, "num_beams": 1, "num_return_sequences": num_draws}
        elif checks:
            num_beams = resolved.setdefault("num_beams", config.num_candidates) or 1
            resolved["num_return_sequences"] = max(num_beams, num_captions)
        steers = steer and not follows_triplet
        return cls(style, MappingProxyType(resolved), num_captions, num_beams, num_draws, checks, steers)


def _effective_options(options: Mapping[str, Any], defaults: GenerationConfig) -> dict[str, Any]:
    """The options of `generate` with those of a `generation_config` among them, less any that change nothing."""
    config = options.get("generation_config")
    merged = (config.to_diff_dict() if config else {}) | dict(options)
    neutral = {name: value for name, value in NEUTRAL_OPTIONS.items() if getattr(defaults, name, None) is None}
    return {
        name: value
        for name, value in merged.items()
        if name not in ("generation_config", "transformers_version")
        and not (name in neutral and value in (None, neutral[name]))
    }


def search_options(options: Mapping[str, Any], defaults: GenerationConfig) -> tuple[dict[str, Any], int]:
    """The options for `generate` of any model, and how many of its captions to keep for each video."""
    options = _effective_options(options, defaults) | {"return_dict_in_generate": False}
    wanted = options.get("num_return_sequences", defaults.num_return_sequences or 1)
    check_count("num_return_sequences", wanted)
    if "max_length" in options:
        options.setdefault("max_new_tokens", None)  # the model's default would win over it
    if options.get("do_sample", defaults.do_sample):
        options.setdefault("num_beams", 1)  # sampling inside beams gives nearly the same caption every time
    elif wanted > 1:
        options["num_return_sequences"] = max(wanted, options.setdefault("num_beams", BEAMS_PER_CAPTION * wanted))
    return options, wanted
