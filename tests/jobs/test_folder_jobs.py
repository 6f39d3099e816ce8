import csv
import io
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys

import datasets
import pytest
from tiny import CAPTIONS

from video_captioning.annotations.captions import read_captions
from video_captioning.cli.main import main
from video_captioning.jobs.rows import RowFile
from video_captioning.reader.folders import find_videos
from video_captioning.training.cache import FeatureCache
from video_captioning.training.embedding import Embedder
from video_captioning.training.recipe import Source
from video_captioning.training.sources import load_groups

TREE = {"=1+1.mp4": "red", "a.MOV": "blue", "a.mp4": "red", "b.mp4": "green", "旅行/海, 2.MP4": "blue"}
EXPECTED = {name: [CAPTIONS[colour]] for name, colour in TREE.items()}


@pytest.fixture
def tree(tmp_path, clips):
    for name, colour in TREE.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(clips / f"{colour}.mp4", tmp_path / name)
    return tmp_path


@pytest.fixture
def caption(tree, checkpoint):
    return lambda *options: main(["caption", str(tree), "--model", checkpoint, *map(str, options)])


def test_walking_follows_links_once(tree):
    (tree / "旅行" / "loop").symlink_to(tree)
    assert list(find_videos(tree)) == [str(tree / name) for name in TREE]


@pytest.mark.parametrize("name", ["metadata.jsonl", "metadata.csv"])
def test_a_captioned_folder_is_a_videofolder(tree, caption, name, tmp_path_factory):
    before = set(tree.glob("[!.]*"))
    assert caption("--output", tree / name) == 0
    assert set(tree.glob("[!.]*")) == before | {tree / name}
    assert read_captions(tree) == EXPECTED
    rows = datasets.load_dataset("videofolder", data_dir=str(tree), cache_dir=str(tmp_path_factory.mktemp("cache")))
    assert list(rows["train"]["duration"]) == [0.1, 0.5, 0.1, 0.3, 0.5]


@pytest.mark.parametrize("streaming", [False, True])
def test_a_videofolder_goes_through_map(clips, captioner, streaming, tmp_path):
    rows = datasets.load_dataset("videofolder", data_dir=str(clips), streaming=streaming, cache_dir=str(tmp_path))
    rows = rows["train"].cast_column("video", datasets.Video(decode=False))
    rows = rows.map(lambda batch: {"results": captioner(batch["video"])}, batched=True, batch_size=2)
    assert [(row["results"][0]["generated_text"], row["caption"]) for row in rows] == [
        (text, text) for text in CAPTIONS.values()
    ]


def test_csv_cells_stay_text(tree, caption):
    caption("--output", tree / "out.csv", "--prefix", "@tok,")
    first = next(csv.DictReader((tree / "out.csv").read_text("utf-8-sig").splitlines()))
    assert (first["file_name"], first["caption"]) == ("./=1+1.mp4", f"'@tok, {CAPTIONS['red']}")


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_a_job_cut_at_any_byte_keeps_its_whole_rows(tree, caption, name, capsys):
    caption("--output", tree / name)
    whole, rows = (tree / name).read_bytes(), RowFile(tree / name, name.endswith("csv"))
    complete, ledger = list(rows), [json.loads(line) for line in (tree / f".video-captioning.{name}.jsonl").open()]
    written = [{column: record[column] for column in complete[0]} for record in ledger]
    last_row = whole.rindex(b"\n", 0, -1) + 1
    for cut in range(last_row, len(whole) - 1):
        (tree / name).write_bytes(whole[:cut])
        assert rows.read(written).rows == complete[:-1]
    capsys.readouterr()
    assert caption("--output", tree / name) == 0
    assert (tree / name).read_bytes() == whole
    assert capsys.readouterr().err == "Keeping the captions of 4 of 5 videos.\n"


def test_a_full_disk_stops_the_job_between_rows(tree, caption, capsys):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (750, limits[1]))
    try:
        status = caption("--output", tree / "out.jsonl")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert status == 1 and "out.jsonl" in capsys.readouterr().err
    assert len(read_captions(tree / "out.jsonl")) == 2
    assert caption("--output", tree / "out.jsonl") == 0
    assert read_captions(tree / "out.jsonl") == EXPECTED


def test_bad_files_are_listed_until_they_are_mended(tree, caption, capsys):
    (tree / "empty.mp4").touch()
    unnamable = shutil.copy(tree / "a.mp4", tree / os.fsdecode(b"caf\xe9.mp4"))
    assert caption("--output", tree / "out.jsonl") == 1
    assert "empty.mp4: the file is empty" in capsys.readouterr().err
    listed = [json.loads(line) for line in (tree / "out.errors.jsonl").read_text().splitlines()]
    assert [row["file_name"] for row in listed] == [str(unnamable), str(tree / "empty.mp4")]
    assert read_captions(tree / "out.jsonl") == EXPECTED

    unnamable.replace(tree / "empty.mp4")
    assert caption("--output", tree / "out.jsonl") == 0
    assert not (tree / "out.errors.jsonl").exists()


def test_a_file_from_elsewhere_is_left_alone(tree, caption):
    (tree / "out.jsonl").write_text("my notes")
    assert caption("--output", tree / "out.jsonl") == 1
    assert (tree / "out.jsonl").read_text() == "my notes"


@pytest.mark.parametrize("sidecars", [False, True])
def test_other_settings_never_mix(tree, caption, capsys, sidecars):
    where = ["--format", "sidecar"] if sidecars else ["--output", tree / "out.jsonl"]

    def texts():
        if sidecars:
            return [path.read_text() for path in tree.rglob("*.txt")]
        return [text for texts in read_captions(tree / "out.jsonl").values() for text in texts]

    caption(*where)
    assert caption(*where, "--prefix", "TOK") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert [text[:2] for text in texts()] == ["A "] * 5
    assert caption(*where, "--prefix", "TOK", "--overwrite") == 0
    assert [text[:6] for text in texts()] == ["TOK A "] * 5


def test_overwriting_loses_no_caption_that_it_does_not_replace(tree, caption, checkpoint):
    rows = [("a.mp4", "Old."), ("empty.mp4", "One."), ("empty.mp4", "Two.")]
    (tree / "out.jsonl").write_text("\n".join(json.dumps({"file_name": name, "caption": text}) for name, text in rows))
    (tree / "empty.mp4").touch()
    before, options = read_captions(tree / "out.jsonl"), ["--output", str(tree / "out.jsonl"), "--overwrite-typed"]
    assert main(["caption", str(tree / "a.mp4"), "--model", checkpoint, *options]) == 0
    assert read_captions(tree / "out.jsonl") == before | {"a.mp4": EXPECTED["a.mp4"]}
    assert caption(*options) == 1
    assert read_captions(tree / "out.jsonl") == EXPECTED | {"empty.mp4": ["One.", "Two."]}


def test_a_folder_that_cannot_be_listed_does_not_stop_the_job(tree, caption, monkeypatch):
    def scandir(path, real=os.scandir):
        if str(path).endswith("旅行"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    assert caption("--output", tree / "out.jsonl") == 1
    assert len(read_captions(tree / "out.jsonl")) == 4
    assert json.loads((tree / "out.errors.jsonl").read_text())["file_name"] == str(tree / "旅行")


@pytest.mark.parametrize("output", ["sidecar", "labels.jsonl", "labels.csv"])
def test_training_reads_what_the_command_wrote(tree, caption, captioner, output, tmp_path_factory):
    caption(*(["--format", output] if output == "sidecar" else ["--output", tree / output]))
    embedder = Embedder(captioner.model, captioner.processor, FeatureCache(tmp_path_factory.mktemp("cache")), 4)
    groups = load_groups(Source(path="." if output == "sidecar" else output), tree, embedder)
    assert [(group.video_key, group.captions[0].strip()) for group in groups] == [
        (embedder.video_key(tree / name), CAPTIONS[colour]) for name, colour in TREE.items()
    ]


def test_sidecars_are_never_shared_or_overwritten(tree, caption, checkpoint):
    (tree / "b.txt").write_text("Mine.")
    assert caption("--format", "sidecar") == 0
    assert {str(path.relative_to(tree)): path.read_text().strip() for path in tree.rglob("*.txt")} == {
        "=1+1.txt": CAPTIONS["red"],
        "a.MOV.txt": CAPTIONS["blue"],
        "a.mp4.txt": CAPTIONS["red"],
        "b.txt": "Mine.",
        "旅行/海, 2.txt": CAPTIONS["blue"],
    }


def test_a_job_goes_on_where_it_cannot_list_its_errors(tree, caption, capsys):
    (tree / "0.mp4").touch()
    assert caption("--format", "sidecar", "--errors", tree / "missing/errors.jsonl") == 1
    assert len(list(tree.rglob("*.txt"))) == 5
    assert capsys.readouterr().err.count("Cannot list the errors") == 1


def test_notes_spell_out_terminal_escapes(run, folder, capsys):
    odd, empty = folder.rename(folder.with_name("\x1b[2J")), folder.with_name("\x1b[1J")
    empty.mkdir()
    for name in ("\x1b.mp4", "a.\x1b"):
        (odd / name).touch()
    assert run(odd, empty, "--format", "sidecar") == run(odd, "--output", empty / "a/b.csv") == 1
    errors = capsys.readouterr().err
    assert "\x1b" not in errors and all(part in errors for part in ("holds no video", "Left out", "lists them"))


def test_redirected_output_is_utf8(run, tree, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert run(tree) == 0
    assert "旅行/海" in sys.stdout.buffer.getvalue().decode()


def test_a_job_is_one_call_of_the_pipeline(run, folder, captioner):
    """After ten calls on a GPU, transformers warns that the pipeline is used sequentially."""
    calls = captioner.call_count
    assert run(folder) == 0
    assert captioner.call_count == calls + 1


def test_two_processes_finish_what_one_began(tree, caption, checkpoint):
    (tree / "empty.mp4").touch()
    caption("--output", tree / "one.jsonl")
    (tree / "two.jsonl").write_text((tree / "one.jsonl").read_text().splitlines(keepends=True)[2])
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", f"--main_process_port={port}"]
    job = ["-m", "video_captioning", "caption", tree, "--model", checkpoint, "--output", tree / "two.jsonl"]
    assert subprocess.run([*launch, "--num_processes=2", *job], capture_output=True).returncode == 1
    for suffix in (".jsonl", ".errors.jsonl"):
        assert (tree / f"two{suffix}").read_text() == (tree / f"one{suffix}").read_text()
