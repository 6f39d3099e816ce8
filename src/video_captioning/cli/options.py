"""The model options that every command shares, and the pipeline that they describe."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm
from transformers import AutoConfig, pipeline

from ..bundled import BUNDLED_NAME, locate_model
from ..configuration_video_captioning import VideoCaptioningConfig
from ..tokens import STYLES

CALL_OPTIONS = ("style", "num_frames", "num_beams", "batch_size")


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    group.add_argument("--model", default=BUNDLED_NAME, help="a folder or Hub id (default: the bundled model)")
    group.add_argument("--device", help="such as cpu, cuda or cuda:1 (default: a GPU if there is one)")
    group.add_argument("--dtype", choices=("float32", "bfloat16", "float16"), help="default: the model's own")
    group.add_argument("--style", choices=STYLES, help="default: detailed")
    group.add_argument("--num-frames", type=positive_integer, metavar="N", help="frames to look at in each video")
    group.add_argument("--num-beams", type=positive_integer, metavar="N", help="1 is greedy search")
    group.add_argument("--batch-size", type=positive_integer, default=8, metavar="N", help="default: 8")


def load_captioner(args: argparse.Namespace) -> Any:
    """The pipeline, with the command's options as its defaults."""
    options = {name: getattr(args, name) for name in CALL_OPTIONS if getattr(args, name) is not None}
    device = _checked_device(args.device) if args.device else None
    model = locate_model(args.model)
    kind = AutoConfig.from_pretrained(model, trust_remote_code=False).model_type
    if kind != VideoCaptioningConfig.model_type:
        raise ValueError(f"{args.model} is a {kind} model, not a video-captioning one.")
    return pipeline("video-captioning", model=model, device=device, dtype=args.dtype or "auto", **options)


def caption_files(args: argparse.Namespace, paths: Iterable[Path]) -> Iterator[list[dict[str, Any]]]:
    """The pipeline's result for each path, in order."""
    return load_captioner(args)(progress(paths))


def progress(videos: Iterable[Any], shown: bool = True) -> Iterable[Any]:
    """A bar with the time left, on a terminal only. Videos arrive in batches, so the rate is the overall mean."""
    return tqdm(videos, unit="video", delay=2, smoothing=0, disable=None if shown else True, leave=False)


def _checked_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=int(name) if name.isdecimal() else name).device
    except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
        raise ValueError(f"Cannot use the device {name}: {str(error).splitlines()[0]}") from error
