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


def test_json_lines(checkpoint, clips, capsys):
    path = str(clips / "blue.mp4")
    assert main(["caption", path, "--model", checkpoint, "--format", "jsonl", "--num-beams", "1"]) == 0
    row = json.loads(capsys.readouterr().out)
    assert (row["file_name"], row["caption"], row["duration"]) == (path, CAPTIONS["blue"], pytest.approx(0.5))


def test_an_unknown_device_is_one_line(checkpoint, clips, capsys):
    assert main(["caption", str(clips / "red.mp4"), "--model", checkpoint, "--device", "abacus"]) == 1
    assert capsys.readouterr().err.startswith("error: Cannot use the device abacus")
