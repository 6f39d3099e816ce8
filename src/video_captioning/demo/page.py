"""The page's layout, and what its button and its API do."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path
from secrets import token_hex
from typing import Any

import gradio as gr

from ..configuration_video_captioning import VideoCaptioningConfig
from ..limits import VideoError
from ..reader import OpenedVideo, open_video
from ..text.subtitles import to_srt, to_vtt
from ..tokens import DEFAULT_STYLE, STYLES
from . import markup
from .guards import UploadsOnlyBlocks
from .limits import Limits
from .playback import make_playback

HERE = Path(__file__).parent
EXAMPLES = HERE / "examples"
DOWNLOADS = ("vtt", "srt", "json")
PROGRESS = gr.Progress(track_tqdm=True)  # shows the pipeline's own bars


def build_page(captioner: Any, limits: Limits, folder: Path, style: str = DEFAULT_STYLE) -> gr.Blocks:
    """The page around a pipeline. Results are written under `folder`, which must be Gradio's upload folder."""
    explains = captioner.model.config.model_type == VideoCaptioningConfig.model_type  # a video LLM gives no boxes
    page = UploadsOnlyBlocks(title="Video captioning", analytics_enabled=False)
    with page, gr.Column(elem_id="page"):
        gr.HTML(markup.HEADER)
        with gr.Row():
            with gr.Column(scale=2, min_width=300):
                upload = gr.Video(label="Video", sources=["upload", "webcam"], elem_id="upload")
                gr.HTML(markup.note(str(limits)), js_on_load=_script("upload.js"))
                examples = gr.Examples([str(path) for path in sorted(EXAMPLES.glob("*.mp4"))], upload)
                styles = gr.Radio(list(STYLES), value=style, label="Style")
                button = gr.Button("Describe", variant="primary")
            with gr.Column(scale=3, min_width=300):
                summary = gr.HTML(markup.WAITING, js_on_load=_script("summary.js"))
                with gr.Column(visible=False) as details:
                    player = gr.HTML(js_on_load=_script("player.js"))
                    with gr.Row():
                        downloads = [
                            gr.DownloadButton(f"↓ {kind.upper()}", size="md", min_width=80) for kind in DOWNLOADS
                        ]
        sheet = gr.HTML()

        def describe(video: OpenedVideo, style: str, **options: bool) -> dict[str, Any]:
            return captioner(video, style=style, return_timestamps=True, return_boxes=explains, **options)[0]

        def show(video: str | None, style: str, progress: gr.Progress = PROGRESS) -> dict[Any, Any]:
            try:
                progress(0, "Reading the video")
                with _accepted(video, limits) as opened:
                    result = describe(opened, style, return_contact_sheet=explains)
                    progress(0.9, "Preparing the player")
                    own_folder = folder / token_hex()  # nobody else can guess its address
                    own_folder.mkdir()
                    playback = make_playback(opened, own_folder)
            except VideoError as error:
                return {summary: markup.problem(str(error)), details: gr.Column(visible=False), sheet: ""}
            if picture := result.pop("contact_sheet", None):
                picture.save(own_folder / "boxes.jpg", quality=90)
            files = _write_downloads(result, own_folder)
            return {
                summary: markup.summary(result, playback.is_preview),
                details: gr.Column(visible=True),
                player: markup.player(playback.path, files["vtt"], result["chunks"]),
                sheet: markup.sheet(own_folder / "boxes.jpg") if picture else "",
                **dict(zip(downloads, map(str, files.values()), strict=True)),
            }

        def caption(video: str, style: str) -> dict[str, Any]:
            """Describe an uploaded video: its caption, timed chunks and boxes, and the chunks as VTT and SRT."""
            try:
                with _accepted(video, limits) as opened:
                    result = describe(opened, style)
            except VideoError as error:
                raise gr.Error(escape(str(error), quote=False), print_exception=False) from error
            return {**result, "vtt": to_vtt(result["chunks"]), "srt": to_srt(result["chunks"])}

        # One request at a time uses the model, from the page or the API.
        queued: dict[str, Any] = {"inputs": [upload, styles], "concurrency_id": "model", "concurrency_limit": 1}
        outputs = [summary, details, player, sheet, *downloads]
        for trigger in (button.click, examples.load_input_event.then):
            trigger(show, outputs=outputs, show_progress_on=summary, api_visibility="private", **queued)
        gr.Button(visible=False).click(caption, outputs=gr.JSON(visible=False), api_name="caption", **queued)
    return page.queue(max_size=limits.waiting_requests, api_open=False)


def _script(name: str) -> str:
    return (HERE / name).read_text(encoding="utf-8")


@contextmanager
def _accepted(upload: str | None, limits: Limits) -> Iterator[OpenedVideo]:
    """Open an upload that the reader and the limits accept. Errors name it without the server's folders."""
    if upload is None:
        raise VideoError("Choose a video first.")
    if not Path(upload).exists():
        raise VideoError("The upload has been deleted by now. Upload it again.")
    try:
        with open_video(Path(upload)) as video:
            limits.check(video)
            yield video
    except VideoError as error:
        raise VideoError(str(error).replace(upload, Path(upload).name)) from error


def _write_downloads(result: dict[str, Any], folder: Path) -> dict[str, Path]:
    texts = {
        "vtt": to_vtt(result["chunks"]),
        "srt": to_srt(result["chunks"]),
        "json": json.dumps(result, ensure_ascii=False, indent=2),
    }
    paths = {kind: folder / f"captions.{kind}" for kind in DOWNLOADS}
    for kind, path in paths.items():
        path.write_text(texts[kind], encoding="utf-8")
    return paths
