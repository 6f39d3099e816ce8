"""A video's row as text: for a person to read, or as the whole content of a file."""

import re
import sys
from collections.abc import Iterator

from ..text.chapters import to_chapters
from ..text.cues import format_time
from ..text.subtitles import one_line, to_srt, to_vtt
from .rows import Row

TIMED_FORMATS = ("vtt", "srt", "chapters")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def as_document(row: Row, output_format: str, name: str) -> str:
    """The text of a sidecar, subtitles or chapters, without the last line feed."""
    if output_format == "sidecar":
        return row["caption"]
    if output_format == "chapters":
        return to_chapters(row["chunks"], printable(name)).removesuffix("\n")
    return (to_vtt if output_format == "vtt" else to_srt)(row["chunks"]).removesuffix("\n")


def as_text(row: Row, with_name: bool) -> str:
    """The caption, and indented below it whatever else was asked for. No control character reaches a terminal."""
    if with_name:
        lines = [f"{printable(row['file_name'])}: {one_line(row['caption'])}"]
    else:
        lines = [one_line(line) for line in row["caption"].split("\n")]
    return "\n".join([*lines, *_details(row, "  ")])


def printable(text: str) -> str:
    """One line, in which control characters and the stray bytes of a file name are spelt out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def note(text: str) -> None:
    """Tell the user something, on standard error."""
    print(printable(text), file=sys.stderr)


def as_span(start: float, end: float) -> str:
    """A span as a person reads it, such as "0:07-0:12"."""
    return f"{format_time(start)}-{format_time(end)}"


def _details(result: Row, indent: str) -> Iterator[str]:
    if "triplet" in result:
        yield f"{indent}triplet: {', '.join(filter(None, result['triplet'].values()))}"
    for region in () if "chunks" in result else result.get("regions", ()):  # each event lists its own
        box = "({xmin}, {ymin}) to ({xmax}, {ymax})".format(**region["box"])
        yield f"{indent}{one_line(region['phrase'])}: {box} at {region['timestamp']:.1f} s, {region['score']:.2f}"
    for chunk in result.get("chunks", ()):
        yield f"{indent}{as_span(*chunk['timestamp'])} {one_line(chunk['text'])}"
        yield from _details(chunk, indent * 2)
    if "contact_sheet" in result:
        yield f"{indent}contact sheet: {printable(result['contact_sheet'])}"
