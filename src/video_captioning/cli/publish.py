"""`video-captioning publish`: upload a model, its card and the demo to the Hugging Face Hub."""

import argparse
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from ..bundled import BUNDLED_NAME, HUB_ID, locate_model
lazy from ..publishing.cards import read_card
lazy from ..publishing.hub import Repository
lazy from ..publishing.model_repository import add_remote_code, write_model
lazy from ..publishing.space_repository import write_space


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repo_id", type=_repo_id, metavar="OWNER/NAME", help="the model's repository")
    parser.add_argument("--model", default=BUNDLED_NAME, help="a folder or Hub id (default: the bundled model)")
    parser.add_argument("--merged", action="store_true", help="include the backbones, with the adapter merged in")
    parser.add_argument("--card", type=Path, metavar="FILE", help="default: the README.md beside the weights")
    parser.add_argument(
        "--space", type=_repo_id, metavar="OWNER/NAME", help="also publish the demo (needs a paid plan)"
    )
    parser.add_argument("--public", action="store_true", help="default: private")
    parser.add_argument("--dry-run", type=Path, metavar="FOLDER", help="write the files there and upload nothing")


def run(args: argparse.Namespace) -> int:
    source, card = locate_model(args.model), read_card(args.card) if args.card else None
    names = {"model": args.repo_id, "space": args.space}
    repositories = [Repository(name, kind, args.public) for kind, name in names.items() if name]
    for repository in repositories:
        if not args.dry_run:
            repository.check()
        elif (args.dry_run / repository.kind).exists():
            raise ValueError(f"{args.dry_run / repository.kind} exists already. Remove it, or choose another folder.")

    with TemporaryDirectory() as temporary:
        staged = Path(temporary)
        write_model(source, staged / "model", args.repo_id, args.merged, card)
        if args.space:
            write_space(staged / "model", staged / "space")
        add_remote_code(staged / "model")
        # The Space first: the Hub may refuse it, and then no empty model repository is left behind.
        urls = {} if args.dry_run else {repository: repository.create() for repository in reversed(repositories)}
        for repository in repositories:
            folder = staged / repository.kind
            summary = f"the {repository.kind} ({_size(folder)})"
            if args.dry_run:
                print(f"Wrote {summary} to {shutil.copytree(folder, args.dry_run / repository.kind)}")
            else:
                repository.upload(folder)
                visibility = "public" if repository.is_public() else "private"
                print(f"Uploaded {summary} to {urls[repository]}, which is {visibility}")
    return 0


def _repo_id(text: str) -> str:
    if not re.fullmatch(HUB_ID, text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a Hub id such as owner/name")
    return text


def _size(folder: Path) -> str:
    sizes = [path.stat().st_size for path in folder.rglob("*") if path.is_file()]
    return f"{len(sizes)} files, {sum(sizes) / 1e6:.1f} MB"
