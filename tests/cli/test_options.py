"""The twins of the pipeline's options, and the formats for events."""

import csv
import json
import os
import shutil
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import write_video
from PIL import Image
from tiny import CAPTIONS, colour_frames

from video_captioning import to_srt, to_vtt
from video_captioning.annotations.captions import read_captions
from video_captioning.backends.fusion import FusionBackend
from video_captioning.backends.request import Request
from video_captioning.cli.main import main
from video_captioning.cli.options import PIPELINE_OPTIONS
from video_captioning.jobs import provenance
from video_captioning.jobs.documents import as_text
from video_captioning.jobs.rows import RowFile, csv_columns, csv_line
from video_captioning.reader.companions import SidecarNames

SRT = "1\n00:00:00,000 --> 00:00:01,000\n{}\n"


@pytest.fixture(scope="module")
def skilled(checkpoint, tmp_path_factory):
    """The tiny model, allowed to try what it was not taught."""
    folder = Path(shutil.copytree(checkpoint, tmp_path_factory.mktemp("skilled") / "model"))
    config = json.loads((folder / "config.json").read_text()) | {"skills": ["events", "speech", "triplets"]}
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


@pytest.fixture
def caption(skilled, clips, tmp_path, monkeypatch):
    """Runs the command beside clips/, which holds red.mp4 and long.mp4: 11 s each of red, green and blue."""
    monkeypatch.chdir(tmp_path)
    Path("clips").mkdir()
    shutil.copy(clips / "red.mp4", "clips")
    write_video("clips/long.mp4", np.concatenate([colour_frames(name, 11) for name in CAPTIONS]), fps=1)
    return lambda *options: main(["caption", *options, "--model", skilled])


def rows_of(name):
    return {row["file_name"]: row for row in RowFile(Path(name), name.endswith(".csv"))}


def test_every_option_of_the_pipeline_has_a_twin():
    always_on = {"return_duration", "return_errors"}
    assert {field.name for field in fields(Request)} - set(PIPELINE_OPTIONS) == {"generation", *always_on}


def test_events_are_those_of_the_pipeline(caption, captioner, capsys):
    (result,) = captioner("clips/long.mp4", return_timestamps=True)
    assert caption("clips/long.mp4", "--timestamps") == 0
    assert capsys.readouterr().out.splitlines() == [
        result["generated_text"],
        *(
            f"  {span} {text}"
            for span, text in zip(("0:00-0:11", "0:11-0:22", "0:22-0:33"), CAPTIONS.values(), strict=True)
        ),
    ]
    for name, writer in (("vtt", to_vtt), ("srt", to_srt)):
        assert caption("clips/long.mp4", "--format", name) == caption("clips/long.mp4", "--output", f"a.{name}") == 0
        assert capsys.readouterr().out == Path(f"a.{name}").read_text() == writer(result["chunks"])
    assert caption("clips/long.mp4", "--format", "chapters") == 0
    assert [line[:8] for line in capsys.readouterr().out.splitlines()] == ["0:00 Red", "0:11 Gre", "0:22 Blu"]


def test_a_limit_on_events_implies_timestamps(caption, capsys):
    assert caption("clips", "--max-events", "2", "--format", "json") == 0
    assert [len(row["chunks"]) for row in json.loads(capsys.readouterr().out)] == [2, 1]


@pytest.mark.parametrize("output", [["--output", "a.vtt"], ["--contact-sheet", "a.png"]])
def test_a_named_file_is_not_overwritten_unless_told(caption, output):
    Path(output[1]).write_text("Mine.")
    assert caption("clips/red.mp4", *output) == 1
    assert Path(output[1]).read_text() == "Mine."
    assert caption("clips/red.mp4", *output, "--overwrite-typed") == 0
    assert Path(output[1]).read_bytes().startswith((b"WEBVTT", b"\x89PNG"))


def test_a_folder_of_subtitles_resumes_and_spares_the_real_ones(caption, capsys):
    Path("clips/long.srt").write_text(SRT.format("Mine."))
    Path("clips/empty.mp4").touch()
    assert caption("clips", "--format", "srt") == 1
    assert list(rows_of("clips/captions.errors.jsonl")) == ["clips/empty.mp4"]
    Path("clips/empty.mp4").unlink()
    assert caption("clips", "--format", "sidecar") == 0
    Path("clips/red.events.srt").unlink()
    capsys.readouterr()
    assert caption("clips", "--format", "srt", "--overwrite") == 0
    assert capsys.readouterr().err == "Keeping the captions of 1 of 2 videos.\n"
    assert CAPTIONS["red"] in Path("clips/red.events.srt").read_text()

    assert caption("clips", "--format", "srt", "--max-events", "1") == 1
    assert Path("clips/long.events.srt").read_text().count("-->") == 3
    assert caption("clips", "--format", "srt", "--max-events", "1", "--overwrite") == 0
    assert Path("clips/long.events.srt").read_text().count("-->") == 1
    assert Path("clips/long.srt").read_text() == SRT.format("Mine.")


def test_a_name_too_long_for_a_sidecar_fails_alone(caption):
    name = shutil.copy("clips/red.mp4", f"clips/{'a' * 250}.mp4")
    assert caption("clips", "--format", "vtt") == 1
    assert list(rows_of("clips/captions.errors.jsonl")) == [name]
    assert Path("clips/red.events.vtt").exists()


def test_no_two_sidecars_of_any_kind_share_a_name(tmp_path):
    videos = [tmp_path / name for name in ("a.mp4", "a.chapters.mp4", "b.mp4", "B.mov", "b.mp4.avi")]
    for video in videos:
        video.touch()
    names = [SidecarNames(kind)(video).name.lower() for kind in ("sidecar", "chapters") for video in videos]
    assert len(set(names)) == len(names)


def test_each_option_that_changes_a_row_is_a_setting(caption, capsys):
    for name in ("one", "two"):
        Path(f"{name}.srt").write_text(SRT.format(name))
    variations = [
        *("", "--no-quantize", "--timestamps", "--timestamps --num-frames 4", "--min-event-duration 0"),
        *("--max-events 3", "--event-method sequence", "--use-speech", "--speech-model owner/whisper", "--boxes"),
        *("--subtitles one.srt", "--subtitles two.srt", "--subtitles-beside", "--contact-sheet sheets"),
        *("--no-steer", "--return-triplet", "--triplet auto", "--triplet light,shine"),
    ]
    for options in variations:
        assert caption("clips/red.mp4", "--format", "jsonl", *options.split()) == 0, options
    settings = [json.loads(line)["settings"] for line in capsys.readouterr().out.splitlines()]
    assert len(set(settings)) == len(variations)


def test_a_csv_gains_columns_and_keeps_the_row_of_a_file_that_fails(caption):
    caption("clips", "--output", "out.csv", "--prefix", "=x")
    Path("clips/red.mp4").write_bytes(b"")
    assert caption("clips", "--output", "out.csv", "--timestamps", "--overwrite") == 1
    long, red = rows_of("out.csv").values()
    assert [chunk["text"] for chunk in json.loads(long["chunks"])] == list(CAPTIONS.values())
    assert red["chunks"] == ""
    assert read_captions(Path("out.csv"))["clips/red.mp4"] == [f"=x {CAPTIONS['red']}"]


def test_each_video_gets_its_own_contact_sheet_and_boxes(caption, captioner):
    shutil.copytree("clips", "clips/again")
    options = ["--output", "clips/out.jsonl", "--contact-sheet", "sheets", "--boxes", "--return-triplet"]
    assert caption("clips", *options) == 0
    rows = rows_of("clips/out.jsonl")
    sheets = {Path("clips", row["contact_sheet"]).resolve() for row in rows.values()}
    assert len(sheets) == 4 and sheets == set(Path("sheets").resolve().iterdir())
    (result,) = captioner("clips/red.mp4", return_boxes=True, return_triplet=True, return_contact_sheet=True)
    assert rows["red.mp4"]["triplet"] == result["triplet"]
    assert [region["box"] for region in rows["red.mp4"]["regions"]] == [one["box"] for one in result["regions"]]
    with Image.open(Path("clips", rows["red.mp4"]["contact_sheet"])) as sheet:
        assert sheet.size == result["contact_sheet"].size


def test_each_video_hears_the_subtitles_beside_it(caption, monkeypatch, capsys):
    heard, real = [], FusionBackend.caption_clips
    monkeypatch.setattr(
        FusionBackend,
        "caption_clips",
        lambda self, clips, request: heard.extend(clip.speech for clip in clips) or real(self, clips, request),
    )
    shutil.copy("clips/red.mp4", "clips/bad.mp4")
    Path("clips/bad.srt").write_text("not subtitles")
    Path("clips/long.en.srt").write_text(SRT.format("Look up"))
    assert caption("clips", "--subtitles-beside") == 1
    assert heard == ["Look up", ""]
    errors = capsys.readouterr().err
    assert "clips/bad.mp4: clips/bad.srt: it is not an SRT" in errors and "red.mp4 has no subtitles" in errors


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("clips --output a.vtt", "writes beside each"),
        ("clips --subtitles a.srt", "--subtitles-beside"),
        ("clips --contact-sheet a.png", "name a folder"),
        ("clips --format sidecar --boxes", "no place for boxes"),
        ("clips --format vtt --prefix TOK", "--prefix"),
        ("clips --prompt Why?", "prompt is for video LLMs"),
        ("clips --min-event-duration nan", "min_event_duration"),
        ("clips/red.mp4 --subtitles a.srt --output a.srt --overwrite", "must be different files"),
        ("a.mp4 --subtitles-beside --output a.srt --overwrite", "must be different files"),
        ("clips --format jsonl --output a.csv", "would be read as csv"),
        ("clips --contact-sheet a.srt", "must be a folder"),
        ("clips/red.mp4 --format vtt --output clips/red.mp4 --overwrite", "must be different files"),
    ],
)
def test_options_that_do_not_go_together_write_nothing(caption, capsys, options, cause):
    Path("a.srt").write_text(SRT.format("Mine."))
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert caption(*options.split()) == 1
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


@pytest.mark.parametrize("options", ["--errors", "--format vtt --overwrite --output", "--format jsonl --output"])
def test_an_output_never_replaces_a_pipe(caption, capsys, options):
    os.mkfifo("pipe")
    assert caption("clips/red.mp4", *options.split(), "pipe") == 1
    assert "must be an ordinary file" in capsys.readouterr().err
    assert Path("pipe").is_fifo()


@pytest.mark.parametrize("command", ["search", *(f"caption --{name}" for name in ("prefix", "prompt", "triplet"))])
def test_text_in_another_encoding_is_refused(command, capsys):
    with pytest.raises(SystemExit):
        main([*command.split(), os.fsdecode("café, open".encode("latin-1")), "clips"])
    assert "not valid UTF-8" in capsys.readouterr().err


def test_plain_text_does_not_hash_the_weights(caption, monkeypatch):
    monkeypatch.delattr(provenance, "fingerprint")
    assert caption("clips") == 0


@given(st.text(st.sampled_from("=+-@\t\r\n\x1b ,\"'a\u2028"), max_size=6))
def test_any_answer_stays_text(text):
    row = {"file_name": "a.mp4", "caption": text, "chunks": [{"timestamp": (0, 1), "text": text}], "settings": "s"}
    line = csv_line(row, csv_columns(row))
    (cells,) = csv.reader(line.split("\n"))
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)
    assert json.loads(cells[4])[0]["text"] == text
    assert [line.isprintable() for line in as_text(row, with_name=True).split("\n")] == [True, True]
