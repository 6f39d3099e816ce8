import runpy
from pathlib import Path

import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from tiny import CAPTIONS

APP = Path(__file__).parents[1] / "spaces" / "app.py"


def test_the_page_captions_an_upload_and_explains_a_bad_one(captioner, clips, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "uploads"))
    (tmp_path / "notes.mp4").write_text("not a video")
    demo = runpy.run_path(APP)["build_demo"](captioner)
    try:
        client = Client(demo.launch(prevent_thread_lock=True, quiet=True)[1], verbose=False, analytics_enabled=False)
        assert client.predict(handle_file(clips / "red.mp4"), "concise", api_name="/caption") == CAPTIONS["red"]
        with pytest.raises(AppError, match="Cannot read"):
            client.predict(handle_file(tmp_path / "notes.mp4"), "concise", api_name="/caption")
    finally:
        demo.close()
