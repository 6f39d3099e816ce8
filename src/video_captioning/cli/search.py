"""`video-captioning search`: find the files and moments in a folder that a sentence describes."""

import argparse
import json
from pathlib import Path

from ..jobs.documents import as_span, note, printable
from ..search.index import VideoIndex, check_query
from .options import add_loading_arguments, load_captioner, positive_integer, progress, valid_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("query", type=valid_text, metavar="QUERY", help='what is seen, as in "a dog on a beach"')
    add("folder", type=Path, metavar="DIR", help="a folder of videos; the first search builds its index")
    add("--top-k", type=positive_integer, default=10, metavar="N", help="files to list (default: 10)")
    add("--moments-per-file", type=positive_integer, default=1, metavar="N", help="default: 1")
    add("--format", choices=("text", "json", "jsonl"), default="text", help="default: text")
    add("--index", type=Path, metavar="FILE", help="where to keep the index (default: in the Hugging Face cache)")
    add("--no-update", dest="update", action="store_false", help="use the index as it is, without looking for changes")
    add_loading_arguments(parser)


def run(args: argparse.Namespace) -> int:
    """Print the best moments. A file that cannot be read is reported, and the others are searched."""
    check_query(args.query)
    if not args.folder.expanduser().is_dir():
        raise ValueError(f"Cannot search {args.folder}: it is not a folder. The query comes first, in quotes.")
    index = VideoIndex(args.folder, load_captioner(args), args.index)
    errors = index.update(progress) if args.update else {}
    if left_out := str(index.left_out):
        note(left_out)
    for error in errors.values():
        note(f"error: {error}")
    hits = index.search(args.query, args.top_k, args.moments_per_file)
    if not hits:
        raise ValueError(f"{args.folder} has no {'readable' if args.update else 'indexed'} videos to search.")
    if args.format == "text":
        lines = [
            f"{hit['score']:6.3f}  {hit['file_name']}  {as_span(*hit['timestamp'])}  {hit['caption']}" for hit in hits
        ]
        print("\n".join(map(printable, lines)))
    else:
        print(json.dumps(hits, indent=2) if args.format == "json" else "\n".join(map(json.dumps, hits)))
    return 1 if errors else 0
