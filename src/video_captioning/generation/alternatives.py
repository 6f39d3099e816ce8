"""Several captions for one video that differ in what they say, where plain beams differ by an article."""

from collections.abc import Mapping, Sequence
from typing import Any

from transformers import GenerationConfig

from ..text.words import content_words

BEAMS_PER_CAPTION = 4


def flat_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options of `generate`, with those of a `generation_config` among them."""
    config = options.get("generation_config")
    merged = (config.to_diff_dict() if config else {}) | dict(options)
    return {name: value for name, value in merged.items() if name not in ("generation_config", "transformers_version")}


def search_options(options: dict[str, Any], defaults: GenerationConfig) -> tuple[dict[str, Any], int]:
    """The options for `generate`, and how many of its captions to keep for each video."""
    options = flat_options(options)
    wanted = options.get("num_return_sequences", defaults.num_return_sequences or 1)
    if not isinstance(wanted, int) or wanted < 1:
        raise ValueError(f"num_return_sequences must be a positive whole number, not {wanted!r}.")
    options = {**options, "return_dict_in_generate": False}
    if "max_length" in options:
        options.setdefault("max_new_tokens", None)  # the model's default would win over it
    if options.get("do_sample", defaults.do_sample):
        options.setdefault("num_beams", 1)  # sampling inside beams gives nearly the same caption every time
    elif wanted > 1:
        options["num_return_sequences"] = max(wanted, options.setdefault("num_beams", BEAMS_PER_CAPTION * wanted))
    return options, wanted


def beam_count(options: Mapping[str, Any], defaults: GenerationConfig) -> int:
    """How many beams `generate` would search with. Sampling counts as one."""
    settings = defaults.to_diff_dict() | dict(options)
    return 1 if settings.get("do_sample") else settings.get("num_beams") or 1


def choose_different(captions: Sequence[str], count: int) -> list[int]:
    """Indices of the first caption and then, in turn, of the one that shares least with those already chosen."""
    words = [set(content_words(caption)) for caption in captions]
    chosen = [0]

    def overlap(index: int) -> float:
        return max(len(words[index] & words[other]) / (len(words[index] | words[other]) or 1) for other in chosen)

    while len(chosen) < count:
        chosen.append(min((index for index in range(len(captions)) if index not in chosen), key=overlap))
    return sorted(chosen)
