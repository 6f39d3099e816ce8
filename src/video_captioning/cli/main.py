"""The `video-captioning` command."""

import argparse
import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib.metadata import version

from ..jobs.documents import printable
from . import caption, demo, evaluate, publish, search

COMMANDS = {
    "caption": (caption, "say what happens in each video"),
    "evaluate": (evaluate, "score a model or a predictions file against reference captions"),
    "search": (search, "find the files and moments in a folder that a sentence describes"),
    "demo": (demo, "open a page that captions uploaded videos"),
    "publish": (publish, "upload a model, its card and the demo to the Hugging Face Hub"),
}
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows gives a file or pipe a code page that lacks most letters
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    if argv is None:
        gc.freeze()  # the imported modules live as long as this process, and checking them takes 0.3 s each time
        if "triton" in sys.modules:  # It comes with CUDA builds of torch, and reports frozen objects as leaks on exit.
            atexit.register(gc.unfreeze)
    parser = argparse.ArgumentParser(prog="video-captioning", description="Turn a video into words.")
    parser.add_argument("--version", action="version", version=version("video-captioning"))
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, (module, summary) in COMMANDS.items():
        module.add_arguments(subparsers.add_parser(name, help=summary, description=summary))
    args = parser.parse_args(argv)
    try:
        return COMMANDS[args.command][0].run(args)
    except (ValueError, OSError, ImportError) as error:
        print("error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
