"""The model options that the commands share, and the pipeline that they describe."""

import argparse
from collections.abc import Iterable
from typing import Any

import torch
from safetensors import SafetensorError
from tqdm.auto import tqdm
from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, AutoConfig, pipeline

from ..backends.request import EVENT_METHODS
from ..bundled import BUNDLED_NAME, locate_model
from ..model.backbones import without_progress_bars
from ..model.hub_options import AutoModelForVideoCaptioning
from ..speech import DEFAULT_SPEECH_MODEL
from ..tokens import STYLES

EVENT_OPTIONS = ("event_method", "min_event_duration", "max_events")
# The arguments that go to `pipeline()` under their own names, in the commands that have them.
PIPELINE_OPTIONS = (
    *("quantize", "style", "num_frames", "num_beams", "prompt", "triplet", "steer", "batch_size"),
    *("use_speech", "speech_model", "subtitles", "subtitles_beside", "return_timestamps", *EVENT_OPTIONS),
    *("return_boxes", "return_triplet", "return_contact_sheet"),
)


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def valid_text(text: str) -> str:
    """The text, if it is valid. A script saved in another encoding passes bytes that no tokenizer can hold."""
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise argparse.ArgumentTypeError(f"{text!r} is not valid UTF-8")
    return text


def add_loading_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that choose the model and how it computes."""
    add = parser.add_argument_group("model").add_argument
    add("--model", default=BUNDLED_NAME, help="a folder or Hub id (default: the bundled model)")
    add("--device", help="such as cpu, cuda or cuda:1 (default: a GPU if there is one)")
    add("--dtype", choices=("float32", "bfloat16", "float16"), help="default: the model's own")
    add("--no-quantize", dest="quantize", action="store_false", help="the plain path: slower, in --dtype throughout")


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the loading arguments, and all those that decide a caption's words."""
    add_loading_arguments(parser)
    add = parser.add_argument_group("captions").add_argument
    add("--style", choices=STYLES, help="default: detailed")
    add("--prompt", type=valid_text, metavar="TEXT", help="what to ask a video LLM, in place of the style")
    add("--triplet", type=valid_text, metavar="TEXT", help='what to write about: "man, ride, horse", or auto')
    add("--no-steer", dest="steer", action="store_false", help="do not steer away from things that are not seen")
    add("--num-frames", type=positive_integer, metavar="N", help="frames to look at in each video")
    add("--num-beams", type=positive_integer, metavar="N", help="1 is greedy search")
    add("--batch-size", type=positive_integer, default=8, metavar="N", help="default: 8")
    add("--use-speech", action="store_true", help="transcribe what is said, and caption with its help")
    add("--speech-model", metavar="NAME", help=f"the Whisper model (default: {DEFAULT_SPEECH_MODEL})")

    add = parser.add_argument_group("timed events").add_argument
    add("--event-method", choices=EVENT_METHODS, help="default: parallel")
    add("--min-event-duration", type=float, metavar="SECONDS", help="shorter events join a neighbour")
    add("--max-events", type=positive_integer, metavar="N", help="join events until a video has at most N")


def pipeline_options(args: argparse.Namespace) -> dict[str, Any]:
    options = {name: value for name in PIPELINE_OPTIONS if (value := getattr(args, name, None)) is not None}
    if "speech_model" in options:
        options.update(use_speech=True, speech_model=locate_model(args.speech_model))
    return options


def load_captioner(args: argparse.Namespace) -> Any:
    """The pipeline, with the command's options as its defaults."""
    options = pipeline_options(args)
    device = _checked_device(args.device) if args.device else None
    return pipeline("video-captioning", model=_load_model(args.model, args.dtype or "auto"), device=device, **options)


def _load_model(name: str, dtype: str) -> Any:
    """The model alone, because `pipeline()` would put whole tracebacks in the message of an error."""
    source = locate_model(name)
    config = AutoConfig.from_pretrained(source, trust_remote_code=False)
    if type(config) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise ValueError(f"{name} is a {config.model_type} model, not a video-captioning one or a video LLM.")
    try:
        with without_progress_bars():
            return AutoModelForVideoCaptioning.from_pretrained(source, config=config, dtype=dtype)
    except (RuntimeError, SafetensorError) as error:
        raise ValueError(f"Cannot load the weights of {name}: {error}") from error


def progress(videos: Iterable[Any], shown: bool = True, total: int | None = None) -> Iterable[Any]:
    """A bar with the time left, on a terminal only. Videos arrive in batches, so the rate is the overall mean."""
    return tqdm(videos, total=total, unit="video", delay=2, smoothing=0, disable=None if shown else True, leave=False)


def _checked_device(name: str) -> torch.device:
    try:
        probe = torch.zeros(1, device=int(name) if name.isdecimal() else name)
        probe.cpu()  # the meta device holds no numbers
        return probe.device
    except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
        raise ValueError(f"Cannot use the device {name}: {str(error).splitlines()[0]}") from error
