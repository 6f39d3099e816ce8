import json
import subprocess
import sys
from pathlib import Path

import pytest
from tiny import CAPTIONS

from video_captioning.cli.main import main


def test_the_command_prints_the_caption_and_nothing_else(checkpoint, clips):
    command = [Path(sys.executable).with_name("video-captioning"), "caption", clips / "red.mp4", "--model", checkpoint]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, CAPTIONS["red"] + "\n", "")


def test_a_bad_file_is_reported_and_the_others_are_captioned(checkpoint, clips, tmp_path, capsys):
    (tmp_path / "empty.mp4").touch()
    paths = [str(clips / "red.mp4"), str(tmp_path / "empty.mp4"), str(clips / "blue.mp4")]
    assert main(["caption", *paths, "--model", checkpoint]) == 1
    output = capsys.readouterr()
    assert output.out == f"{paths[0]}: {CAPTIONS['red']}\n{paths[2]}: {CAPTIONS['blue']}\n"
    assert output.err == f"error: Cannot read {paths[1]}: the file is empty.\n"


@pytest.mark.parametrize("output_format", ["json", "jsonl"])
def test_json(checkpoint, clips, capsys, output_format):
    path = str(clips / "blue.mp4")
    assert main(["caption", path, "--model", checkpoint, "--format", output_format, "--num-beams", "1"]) == 0
    printed = json.loads(capsys.readouterr().out)
    (row,) = printed if output_format == "json" else [printed]
    assert (row["file_name"], row["caption"], row["duration"]) == (path, CAPTIONS["blue"], pytest.approx(0.5))


@pytest.mark.parametrize("device", ["abacus", "meta"])
def test_an_unusable_device_is_one_line(checkpoint, clips, capsys, device):
    assert main(["caption", str(clips / "red.mp4"), "--model", checkpoint, "--device", device]) == 1
    assert capsys.readouterr().err.startswith(f"error: Cannot use the device {device}")


def test_a_wrong_model_is_one_line(backbones, clips, capsys):
    for model, cause in (("runs/typo/model", "neither a folder nor a Hub id"), (backbones["text_backbone"], "a gpt2")):
        assert main(["caption", str(clips / "red.mp4"), "--model", model]) == 1
        assert cause in capsys.readouterr().err
