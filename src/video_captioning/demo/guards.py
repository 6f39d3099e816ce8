"""Closing the parts of Gradio that would fetch a visitor's URL or pass an upload to another program."""

import re
from pathlib import Path
from typing import Any

import gradio as gr
from gradio_client.utils import is_file_obj, traverse
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

# Gradio streams any public URL through `file=`, gives uploads to the system's FFmpeg in `process_recording`, and
# stores a session's results for others to open in `deep_link`.
_CLOSED_ROUTES = re.compile(r"/gradio_api/(file[=/]https?:|proxy=|process_recording|deep_link)", re.IGNORECASE)


class CloseRoutes:
    """ASGI middleware that answers 403 on the closed routes."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        closed = _CLOSED_ROUTES.search(scope.get("path", ""))
        await (PlainTextResponse("This page does not offer that.", 403) if closed else self.app)(scope, receive, send)


class UploadsOnlyBlocks(gr.Blocks):
    """A page that refuses URLs as files. Gradio would download one given to any input, even a checkbox."""

    async def preprocess_data(self, block_fn: Any, inputs: list[Any], *args: Any, **kwargs: Any) -> Any:
        traverse(inputs, _check_is_here, is_file_obj)
        return await super().preprocess_data(block_fn, inputs, *args, **kwargs)


def _check_is_here(file: dict[str, Any]) -> None:
    # Gradio goes on to refuse local files that were not uploaded.
    if not Path(file["path"]).is_absolute():
        raise gr.Error("This page does not fetch URLs. Upload the file itself.", print_exception=False)
