"""The page's own pieces of HTML. Captions and file names enter them only as escaped text."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..text.cues import format_time

HEADER = (
    "<header><h1>Video captioning</h1>"
    "<p>Turns what is <em>seen</em> in a video into words, with times. It does not transcribe speech.</p></header>"
)
WAITING = '<div class="summary waiting"><p>Upload or record a video, or pick an example.</p></div>'
PREVIEW_NOTE = "Not every browser plays this format, so the player shows a small, silent copy."


def note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def problem(message: str) -> str:
    return f'<div class="summary problem" role="alert"><p>{escape(message)}</p></div>'


def summary(result: Mapping[str, Any], is_preview: bool) -> str:
    remarks = f"Confidence {result['score']:.0%}. Captions can be wrong. {PREVIEW_NOTE * is_preview}"
    caption = f'<p class="caption">{escape(result["generated_text"])}</p>'
    return f'<div class="summary" role="status">{caption}{note(remarks.strip())}</div>'


def player(video: Path, vtt: Path, chunks: Sequence[Mapping[str, Any]]) -> str:
    """The browser's own player, since Gradio's runs ffprobe on a file, above buttons that player.js ties to it."""
    items = []
    for chunk in chunks:
        start, end = chunk["timestamp"]
        items.append(
            f'<li><button type="button" data-start="{start:.3f}" data-end="{end:.3f}">'
            f"<time>{format_time(start)}&ndash;{format_time(end)}</time>"
            f"<span>{escape(chunk['text'])}</span></button></li>"
        )
    return (
        f'<div class="player"><video src="{_address(video)}" controls playsinline preload="auto">'
        f'<track src="{_address(vtt)}" kind="captions" srclang="en" label="What is seen" default></video>'
        f'<ol class="events" aria-label="Events">{"".join(items)}</ol></div>'
    )


def sheet(picture: Path) -> str:
    return (
        f"<h2>Boxes and attention</h2>{note('Where the model found the things that it names. Click to enlarge.')}"
        f'<a class="sheet" href="{_address(picture)}" target="_blank">'
        f'<img src="{_address(picture)}" alt="Frames of the video, with boxes around the things that are named"></a>'
    )


def _address(path: Path) -> str:
    return f"gradio_api/file={quote(path.as_posix())}"
