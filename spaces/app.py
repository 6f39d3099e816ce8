"""A Gradio page that captions an uploaded video: python spaces/app.py"""

from pathlib import Path
from typing import Any

import gradio as gr
from transformers import pipeline

from video_captioning import VideoError
from video_captioning.tokens import DEFAULT_STYLE, STYLES

MAX_UPLOAD = "200mb"
UPLOAD_LIFETIME_SECONDS = 600


def build_demo(captioner: Any) -> gr.Blocks:
    def caption(upload: str | None, style: str) -> str:
        if upload is None:
            raise gr.Error("Choose a video first.")
        try:
            # Bytes, so that an error cannot show the visitor a path on the server.
            return captioner(Path(upload).read_bytes(), style=style)[0]["generated_text"]
        except VideoError as error:
            raise gr.Error(str(error)) from error

    lifetime = (UPLOAD_LIFETIME_SECONDS, UPLOAD_LIFETIME_SECONDS)
    with gr.Blocks(title="video-captioning", analytics_enabled=False, delete_cache=lifetime) as demo:
        gr.Markdown("# video-captioning\nUpload a clip to get one sentence about what is seen in it.")
        video = gr.File(label=f"Video, up to {MAX_UPLOAD.upper()}")
        style = gr.Radio(list(STYLES), value=DEFAULT_STYLE, label="Style")
        button = gr.Button("Caption", variant="primary")
        button.click(caption, [video, style], gr.Textbox(label="Caption"), api_name="caption")
    return demo


if __name__ == "__main__":
    build_demo(pipeline("video-captioning")).launch(max_file_size=MAX_UPLOAD)
