"""A job notices when a video or a setting has changed, and continues what the first release stored."""

import os
import shutil
from pathlib import Path

import datasets
import pytest
from tiny import CAPTIONS

from video_captioning.annotations.captions import read_captions
from video_captioning.backends.request import Request
from video_captioning.jobs import ledger, provenance
from video_captioning.jobs.names import TableNames, listed_name
from video_captioning.jobs.provenance import Provenance
from video_captioning.jobs.rows import RowFile
from video_captioning.reader import identity

RED, GREEN, BLUE = CAPTIONS.values()
STORED = Path(__file__).parents[1] / "stored/jobs"


@pytest.fixture(params=["metadata.jsonl", "metadata.csv", "sidecar"])
def where(request, folder):
    return ["--format", "sidecar"] if request.param == "sidecar" else ["--output", folder / request.param]


def test_renumbered_clips_get_their_own_captions(run, folder, where):
    run(folder, *where)
    for number in (3, 2, 1):
        (folder / f"{number}.mp4").rename(folder / f"{number + 1}.mp4")
    assert run(folder, *where) == 0
    assert read_captions(folder) == {"2.mp4": [RED], "3.mp4": [GREEN], "4.mp4": [BLUE]}


def test_a_copy_of_a_finished_folder_is_finished(run, folder, where, capsys, monkeypatch):
    monkeypatch.setattr(identity, "SETTLING_SECONDS", 0)
    run(folder, *where)
    shutil.copytree(folder.rename(folder.with_name("old")), folder, copy_function=shutil.copyfile)
    assert run(folder, *where) == 0
    monkeypatch.delattr(ledger, "sampled_hash")  # the next run need not even open the videos
    assert run(folder, *where) == 0
    assert capsys.readouterr().err == "Keeping the captions of 3 of 3 videos.\n" * 2


def test_a_video_that_changes_while_it_is_read_is_captioned_again(run, folder, where, captioner, monkeypatch):
    with monkeypatch.context() as patch:
        real = captioner.postprocess
        patch.setattr(
            captioner, "postprocess", lambda out: shutil.copy(folder / "3.mp4", folder / "1.mp4") and real(out)
        )
        run(folder, *where)
    assert read_captions(folder)["1.mp4"] == [RED]
    run(folder, *where)
    assert read_captions(folder)["1.mp4"] == [BLUE]


def test_a_corrected_caption_of_a_replaced_video_stays_with_a_note(run, folder, capsys):
    run(folder, "--format", "sidecar")
    (folder / "1.txt").write_text("Mine.")
    shutil.copy(folder / "3.mp4", folder / "1.mp4")
    assert run(folder, "--format", "sidecar") == 0
    assert "1.mp4 has changed" in capsys.readouterr().err and (folder / "1.txt").read_text() == "Mine."


@pytest.mark.parametrize("size", [1, 2**15 + 1, 2**20, 2**23])
def test_a_hash_covers_the_ends_the_middle_and_the_size(tmp_path, size):
    hashes, middle = set(), slice(size // 2, size // 2 + size // 32)
    versions = [bytes(size), bytes(size + 1), b"a" + bytes(size - 1), bytes(size - 1) + b"b", bytearray(size)]
    versions[-1][middle] = b"c" * (size // 32)
    for content in versions:
        (tmp_path / "a").write_bytes(content)
        hashes.add(identity.sampled_hash(tmp_path / "a"))
    assert len(hashes) == len(set(map(bytes, versions)))


@pytest.mark.parametrize(
    ("config", "name", "value"),
    [
        ("generation_config", "max_new_tokens", 5),
        ("generation_config", "suppress_tokens", [7]),
        ("config", "candidate_temperature", 0.5),
        ("config", "steering_min_cosine", 0.5),
    ],
)
def test_decoding_settings_are_part_of_the_provenance(captioner, monkeypatch, config, name, value):
    before = Provenance.of(captioner, Request())
    monkeypatch.setattr(getattr(captioner.model, config), name, value)
    assert not Provenance.of(captioner, Request()).made(before.as_row())


def test_urls_differ_by_their_query_and_show_no_secret():
    names = [listed_name(f"https://me:secret@host.invalid/get{end}") for end in ("", "?id=1", "?id=2", ";secret")]
    assert len(set(names)) == 4 and "secret" not in "".join(names) and names[0] == "https://host.invalid/get"
    assert listed_name("https://host.invalid/get?id=1&X-Amz-Signature=a&Expires=1#t=3") == names[1]


def test_names_never_lead_out_of_the_tables_folder(run, folder, tmp_path, capsys):
    (other := tmp_path / "other").mkdir()
    assert run(folder, "--output", other / "metadata.jsonl") == 1
    assert "`datasets` would refuse" in capsys.readouterr().err and not (other / "metadata.jsonl").exists()
    assert run(folder / "1.mp4", "--output", other / "out.jsonl") == 0
    assert [row["file_name"] for row in RowFile(other / "out.jsonl")] == [str(folder / "1.mp4")]
    (other / "linked").symlink_to(folder)
    assert run(other, "--output", other / "metadata.jsonl") == 0
    rows = datasets.load_dataset("videofolder", data_dir=str(other), cache_dir=str(tmp_path / "cache"))
    assert list(rows["train"]["caption"]) == [RED, GREEN, BLUE]


def test_a_path_on_another_drive_is_named_in_full(tmp_path, monkeypatch):
    def relpath(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    monkeypatch.setattr(os.path, "relpath", relpath)
    names = TableNames(tmp_path / "tables/out.csv")
    assert names.name(str(tmp_path / "a.mp4")) == names.relative(tmp_path / "a.mp4") == str(tmp_path / "a.mp4")


@pytest.fixture(params=["clips/metadata.jsonl", "tables/metadata.csv", "sidecar"])
def released(request, run, tmp_path, captioner, monkeypatch):
    """Runs the command on a job of the first release, and gives the captions. Our model has that job's name."""
    shutil.copytree(STORED, tmp_path / "job")
    monkeypatch.chdir(tmp_path / "job")
    monkeypatch.setattr(provenance, "fingerprint", lambda model: "bundled@0adb7759")
    monkeypatch.setattr(captioner.model.generation_config, "num_beams", 8)
    monkeypatch.setattr(captioner.model.config, "num_checker_tokens", 0)
    is_table = request.param != "sidecar"
    if not is_table:
        Path("clips/metadata.jsonl").unlink()

    def go_on(*options):
        status = run("clips", "--output" if is_table else "--format", request.param, *options)
        captions = read_captions(Path(request.param if is_table else "clips"))
        return status, {Path(name).stem: text for name, (text,) in captions.items()}

    go_on.place = Path(request.param)
    return go_on


OLD = {"blue": "A blank blue screen is shown.", "red": "A blank red screen is shown."}


def test_a_job_of_the_first_release_goes_on(released, clips, captioner, monkeypatch):
    before = {path: path.read_bytes() for path in Path().glob("*/[!.]*")}
    assert released() == (0, OLD)
    assert {path: path.read_bytes() for path in Path().glob("*/[!.]*")} == before
    shutil.copy(clips / "green.mp4", "clips")
    Path("clips/red.jpg").touch()  # a thumbnail, which did not change a sidecar's name then
    assert released() == (0, OLD | {"green": GREEN})
    monkeypatch.setattr(captioner.model.generation_config, "max_new_tokens", 20)
    assert released()[0] == 1


def test_a_clip_replaced_since_the_first_release_is_told_by_its_duration(released):
    shutil.copy("clips/blue.mp4", "clips/red.mp4")
    assert released() == (0, OLD | {"red": BLUE})


def test_overwriting_the_first_release_loses_no_correction(released):
    file = released.place if released.place.suffix else Path("clips/red.txt")
    file.write_text(file.read_text("utf-8").replace(OLD["red"], "Mine."), "utf-8")
    status, captions = released("--prefix", "TOK", "--overwrite")
    assert (status, captions["blue"]) == (0, f"TOK {BLUE}")
    assert "Mine." in (file.with_suffix(".replaced.jsonl") if released.place.suffix else file).read_text()
