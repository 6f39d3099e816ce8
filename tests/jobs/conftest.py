import shutil

import pytest

from video_captioning.cli import caption as command
from video_captioning.cli.main import main


@pytest.fixture
def folder(tmp_path, clips):
    """1.mp4 is red, 2.mp4 green and 3.mp4 blue."""
    (tmp_path / "clips").mkdir()
    for number, colour in enumerate(("red", "green", "blue"), start=1):
        shutil.copy(clips / f"{colour}.mp4", tmp_path / f"clips/{number}.mp4")
    return tmp_path / "clips"


@pytest.fixture
def run(captioner, monkeypatch):
    """Runs `caption` with the tiny model, which stays loaded."""
    monkeypatch.setattr(command, "load_captioner", lambda args: captioner)
    return lambda *arguments: main(["caption", *map(str, arguments)])
