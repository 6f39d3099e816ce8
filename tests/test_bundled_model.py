import re
from pathlib import Path

import numpy as np
import pytest
from transformers import pipeline

from video_captioning import BUNDLED_MODEL
from video_captioning.cli.main import main

pytestmark = pytest.mark.real_weights

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "examples" / "sample.mp4"


@pytest.fixture(scope="module")
def bundled():
    return pipeline("video-captioning", device="cpu")


def test_the_readme_shows_what_the_command_prints(capsys, caplog):
    assert main(["caption", str(SAMPLE), "--device", "cpu"]) == 0
    caption = capsys.readouterr().out
    assert "cat" in caption
    assert f"\n{caption}" in (ROOT / "README.md").read_text("utf-8")
    assert "No model was supplied" not in caplog.text


def test_a_black_video_shows_nobody(bundled):
    assert "black screen" in bundled(np.zeros((3, 90, 160, 3), np.uint8))[0]["generated_text"]


def test_the_examples_in_the_pipeline_page_run(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "pipeline.md").read_text("utf-8"), re.DOTALL):
        exec(example, names)
    assert [names["offline"](SAMPLE)[0]["generated_text"]] == names["captions"]
    assert names["loss"].isfinite()


def test_the_checkpoint_is_small_and_names_no_local_folder():
    assert sum(path.stat().st_size for path in Path(BUNDLED_MODEL).iterdir()) < 30e6
    for path in Path(BUNDLED_MODEL).glob("*config.json"):
        assert '": "/' not in path.read_text("utf-8")
