"""`video-captioning demo`: open a page that captions uploaded videos."""

import argparse
from importlib.util import find_spec

from ..demo.limits import Limits
from ..extras import missing_extra
from ..tokens import DEFAULT_STYLE
from .options import add_model_arguments, load_captioner, positive_integer
lazy from ..demo.server import serve

MAX_PORT = 65535


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s, which only this machine can reach")
    parser.add_argument("--port", type=positive_integer, help="default: the first free one from 7860")
    for name, default in (("--max-megabytes", Limits.megabytes), ("--max-seconds", Limits.seconds)):
        parser.add_argument(name, type=positive_integer, default=default, metavar="N", help="default: %(default)s")
    add_model_arguments(parser)
    parser.set_defaults(return_timestamps=True)  # so that an option which cannot go with events fails at the start


def run(args: argparse.Namespace) -> int:
    if find_spec("gradio") is None:
        raise missing_extra("The demo", "demo")
    if args.port and args.port > MAX_PORT:
        raise ValueError(f"--port must be at most {MAX_PORT}, not {args.port}.")
    limits = Limits(megabytes=args.max_megabytes, seconds=args.max_seconds)
    serve(load_captioner(args), limits=limits, style=args.style or DEFAULT_STYLE, host=args.host, port=args.port)
    return 0
