"""Serving the page."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gradio as gr
from starlette.middleware import Middleware

from ..tokens import DEFAULT_STYLE
from .guards import CloseRoutes
from .limits import Limits
from .page import EXAMPLES, HERE, build_page
from .storage import private_folder, sweeping

# Gradio ships these fonts, so the page loads nothing from another host.
THEME = gr.themes.Base(
    primary_hue="indigo",
    neutral_hue="slate",
    radius_size="lg",
    font=[gr.themes.LocalFont("IBM Plex Sans", weights=(400, 700)), "system-ui", "sans-serif"],
    font_mono=[gr.themes.LocalFont("IBM Plex Mono"), "monospace"],
).set(body_background_fill="*neutral_50", button_primary_background_fill="*primary_600")


@contextmanager
def serving(
    captioner: Any,
    limits: Limits | None = None,
    style: str = DEFAULT_STYLE,
    host: str | None = None,
    port: int | None = None,
) -> Iterator[gr.Blocks]:
    """Serve the page while the block runs, and delete every file afterwards.

    Args:
        host: By default 127.0.0.1, or the GRADIO_SERVER_NAME that a Space sets.
        port: By default the first free one from 7860.
    """
    limits = limits or Limits()
    with private_folder() as folder:
        page = build_page(captioner, limits, folder, style)
        with sweeping(folder, limits.file_lifetime_seconds):
            page.launch(
                server_name=host,
                server_port=port,
                max_file_size=f"{limits.megabytes}mb",
                allowed_paths=[str(EXAMPLES)],
                app_kwargs={"middleware": [Middleware(CloseRoutes)]},
                # These would add servers that do not pass through the middleware, or keep visitors' requests.
                ssr_mode=False,
                num_workers=0,
                mcp_server=False,
                share=False,
                run_history=False,
                enable_monitoring=False,
                theme=THEME,
                css_paths=HERE / "page.css",
                footer_links=["api"],
                prevent_thread_lock=True,
                quiet=True,
            )
            try:
                yield page
            finally:
                page.close(verbose=False)


def serve(captioner: Any, **options: Any) -> None:
    """Serve the page until Ctrl+C or SIGTERM. `options` are those of `serving`."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with serving(captioner, **options) as page:
        print(f"The demo is at {page.local_url} (Ctrl+C stops it).", flush=True)
        page.block_thread()
