"""Nothing that a person typed is lost, and no job loses another's rows."""

import csv
import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from tiny import CAPTIONS

from video_captioning.annotations.captions import read_captions
from video_captioning.jobs.ledger import Overwrite, ReplacementRule
from video_captioning.jobs.provenance import Provenance
from video_captioning.jobs.rows import RowFile
from video_captioning.jobs.sidecars import Sidecars
from video_captioning.jobs.table import Table

RED, GREEN, BLUE = CAPTIONS.values()
TABLES = ["metadata.jsonl", "metadata.csv"]


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


@pytest.mark.parametrize("has_ledger", [True, False])
@pytest.mark.parametrize("name", TABLES)
def test_rows_copied_and_typed_over_all_stay(run, folder, name, has_ledger):
    run(folder, "--output", table := folder / name)
    (line,) = (line for line in table.read_text("utf-8").splitlines() if RED in line)
    edit(table, line, "\n".join(line.replace(RED, text) for text in ("One.", "Two.", "Three.")))
    for hidden in () if has_ledger else folder.glob(".*"):
        hidden.unlink()
    for options in ([], ["--overwrite", "--prefix", "TOK"]):
        assert run(folder, "--output", table, *options) == 0
        assert read_captions(table)["1.mp4"] == ["One.", "Two.", "Three."]
    assert run(folder, "--output", table, "--overwrite-typed") == 0
    assert read_captions(table) == {"1.mp4": [RED], "2.mp4": [GREEN], "3.mp4": [BLUE]}


@pytest.mark.parametrize("row", ["3.mp4,Mine", "3.mp4,Mine,,,,", '3.mp4,"Mine\nstill"', "3.mp4,Mine café"])
def test_a_typed_last_row_needs_no_line_feed(run, folder, row):
    run(folder / "1.mp4", "--output", table := folder / "metadata.csv")
    table.write_bytes(table.read_bytes() + row.encode())
    assert run(folder, "--output", table, "--overwrite") == 0
    assert row.encode().rstrip(b",") in table.read_bytes()
    assert [len(captions) for captions in read_captions(table).values()] == [1, 1, 1]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_typed_json_rows_stay_with_any_line_end(run, folder, line_end):
    rows = [json.dumps({"file_name": "1.mp4", "text": text}) for text in ("One.", "Two.")]
    (table := folder / "out.jsonl").write_bytes(line_end.join(rows).encode())
    assert run(folder, "--output", table, "--overwrite") == 0
    assert read_captions(table) == {"1.mp4": ["One.", "Two."], "2.mp4": [GREEN], "3.mp4": [BLUE]}


def test_an_unreadable_last_line_is_set_aside(run, folder, capsys):
    (table := folder / "out.jsonl").write_text(line := '{"file_name": "1.mp4", "caption": "Mine}')
    assert run(folder, "--output", table) == 0
    assert json.loads((folder / "out.replaced.jsonl").read_text())["text"] == line
    assert "out.replaced.jsonl" in capsys.readouterr().err


@pytest.mark.parametrize(("encoding", "delimiter"), [("cp1252", ";"), ("utf-16", "\t"), ("utf-8-sig", ",")])
def test_a_table_goes_on_after_a_spreadsheet_saved_it(run, folder, encoding, delimiter):
    run(folder / "1.mp4", folder / "2.mp4", "--output", table := folder / "metadata.csv")
    header, red, green = csv.reader(table.read_text("utf-8-sig").splitlines())
    green[1], saved = "A man\u2019s café, green", io.StringIO()
    csv.writer(saved, delimiter=delimiter).writerows([["Notes", *header], ["-5 points", *red], ["", *green], []])
    table.write_bytes(saved.getvalue().encode(encoding))
    assert run(folder, "--output", table, "--overwrite", "--prefix", "TOK") == 0
    rows = [(row["Notes"], row["caption"]) for row in RowFile(table, is_csv=True)]
    assert rows == [("-5 points", f"TOK {RED}"), ("", green[1]), ("", f"TOK {BLUE}")]


def test_a_persons_table_is_completed(run, folder, capsys):
    (table := folder / "metadata.csv").write_text("File Name,Caption,label\n.\\1.mp4,Mine.,a\n2.mp4,,b\n")
    assert run(folder, "--output", table) == 0
    rows = [(row["caption"], row["label"]) for row in RowFile(table, is_csv=True)]
    assert rows == [("Mine.", "a"), (GREEN, "b"), (BLUE, "")]
    assert "--overwrite-typed" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text", ["my notes", "Title\nfile_name,caption\n", "file_name,caption,\n1.mp4,A cat, asleep\n"]
)
def test_a_table_that_cannot_be_kept_whole_is_left_alone(run, folder, text):
    (table := folder / "out.csv").write_text(text)
    assert run(folder, "--output", table, "--overwrite-typed") == 1
    assert table.read_text() == text


def test_a_corrected_sidecar_is_replaced_only_by_name(run, folder):
    run(folder, "--format", "sidecar")
    (folder / "1.txt").write_bytes("Café.".encode("cp1252"))
    (folder / "2.txt").write_bytes(f"\ufeff{GREEN}\r\n".encode())  # saved again, with the same words
    for options in ([], ["--overwrite"], ["--overwrite", "--prefix", "TOK"]):
        assert run(folder, "--format", "sidecar", *options) == 0
        assert (folder / "1.txt").read_text("cp1252") == "Café."
    assert (folder / "2.txt").read_text() == f"TOK {GREEN}\n"
    assert run(folder, "--format", "sidecar", "--overwrite-typed") == 0
    assert (folder / "1.txt").read_text() == f"{RED}\n"


@pytest.mark.parametrize("other", ["1.jpg", "1.PNG", "1.wav"])
def test_a_video_never_takes_the_caption_of_another_file(run, folder, other):
    (folder / other).touch()
    (folder / "1.txt").write_text("A photo.")
    assert run(folder, "--format", "sidecar", "--overwrite-typed") == 0
    assert (folder / "1.txt").read_text() == "A photo."
    (folder / other).rename(folder / other.replace("1", "2"))  # neither video's sidecar changes its name
    assert read_captions(folder) == {"1.mp4": [RED], "2.mp4": [GREEN], "3.mp4": [BLUE]}


def test_named_subtitles_are_replaced_according_to_their_author(run, folder, captioner, monkeypatch, capsys):
    monkeypatch.setitem(captioner._forward_params, "return_timestamps", True)
    command = [folder / "1.mp4", "--output", subtitles := folder / "1.vtt"]
    assert [run(*command), run(*command), run(*command, "--overwrite")] == [0, 1, 0]
    edit(subtitles, RED, "Mine.")
    assert run(*command, "--overwrite") == 1
    assert "--overwrite-typed" in capsys.readouterr().err and "Mine." in subtitles.read_text()
    assert run(*command, "--overwrite-typed") == 0 and RED in subtitles.read_text()


def start(folder, name, settings, videos, overwrite=Overwrite.NOTHING):
    """Plan a job, and return its destination and a function that writes one video's row."""
    rule = ReplacementRule(Provenance("model", settings), overwrite)
    place = Sidecars(name, rule) if name == "sidecar" else Table(RowFile(folder / name, name.endswith("csv")), rule)
    for video in place.plan([str(folder / video) for video in videos]):
        place.check(video)
    return place, lambda video: place.write(str(folder / video), {"caption": settings, **rule.provenance.as_row()})


@pytest.mark.parametrize("overwrite", [Overwrite.NOTHING, Overwrite.GENERATED])
def test_of_two_jobs_with_other_settings_one_stops(folder, overwrite):
    (_, first), (_, second) = (start(folder, "out.csv", name, ["1.mp4", "2.mp4"], overwrite) for name in "AB")
    second("2.mp4")
    with pytest.raises(ValueError, match="Another job"):
        first("1.mp4")
    assert read_captions(folder / "out.csv") == {"2.mp4": ["B"]}


def test_a_sidecar_that_appears_during_a_job_stays(folder):
    (_, first), (_, second) = (start(folder, "sidecar", name, ["1.mp4", "2.mp4", "3.mp4"]) for name in "AB")
    first("1.mp4")
    (folder / "2.txt").write_text("Mine.")
    first("2.mp4")
    second("3.mp4")
    with pytest.raises(ValueError, match="Another job"):
        first("3.mp4")
    assert read_captions(folder) == {"1.mp4": ["A"], "2.mp4": ["Mine."], "3.mp4": ["B"]}


def test_four_writers_lose_no_rows(folder):
    def job(writer):
        for number in range(5):
            name = shutil.copy(folder / "1.mp4", folder / f"{writer}-{number}.mp4").name
            table, write = start(folder, "out.jsonl", "same", [name])
            write(name)
            table.finish()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(job, range(4)))
    assert list(read_captions(folder / "out.jsonl").values()) == [["same"]] * 20


@pytest.mark.parametrize("column", ["text", "Captions"])
def test_a_csv_file_keeps_its_own_name_for_the_caption(run, folder, column):
    (table := folder / "metadata.csv").write_text(f"file_name,{column}\n1.mp4,Mine.\n2.mp4,\n")
    assert run(folder, "--output", table) == run(folder, "--output", table, "--overwrite", "--prefix", "TOK") == 0
    assert table.read_text("utf-8-sig").startswith(f"file_name,{column},score,")
    assert read_captions(table) == {"1.mp4": ["Mine."], "2.mp4": [f"TOK {GREEN}"], "3.mp4": [f"TOK {BLUE}"]}


def test_a_table_of_labels_gains_captions(run, folder):
    (table := folder / "metadata.csv").write_text("file_name;label\n1.mp4;a\n")
    assert run(folder, "--output", table) == 0
    assert [(row["label"], row["caption"]) for row in RowFile(table, True)] == [("a", RED), ("", GREEN), ("", BLUE)]


@pytest.mark.parametrize("rows", ['1.mp4, "One, two",a', 'file_name,caption,label\n1.mp4,"One, two"'])
def test_a_job_reads_a_csv_file_as_evaluation_does(run, folder, rows):
    (table := folder / "metadata.csv").write_text(f"file_name,caption,label\n{rows}\n")
    assert run(folder, "--output", table) == 0
    assert read_captions(table) == {"1.mp4": ["One, two"], "2.mp4": [GREEN], "3.mp4": [BLUE]}


def test_two_csv_files_may_be_joined(run, folder):
    for name in "12":
        run(folder / f"{name}.mp4", "--output", folder / f"{name}.csv")
    (table := folder / "metadata.csv").write_bytes(b"".join((folder / f"{name}.csv").read_bytes() for name in "12"))
    assert run(folder, "--output", table) == 0
    assert read_captions(table) == {"1.mp4": [RED], "2.mp4": [GREEN], "3.mp4": [BLUE]}


def test_captions_added_to_the_models_row_stay(run, folder):
    run(folder / "1.mp4", "--output", table := folder / "out.jsonl")
    edit(table, '"score"', '"captions": ["Mine."], "score"')
    assert run(folder, "--output", table, "--overwrite", "--prefix", "TOK") == 0
    assert "Mine." in table.read_text()


@pytest.mark.parametrize("name", TABLES)
def test_a_row_copied_for_another_video_counts_as_typed(run, folder, name):
    run(folder / "1.mp4", "--output", table := folder / name)
    line = table.read_text("utf-8").splitlines()[-1]
    edit(table, line, f"{line}\n{line.replace('1.mp4', '2.mp4').replace(RED, 'Mine.')}")
    for options in ([], ["--overwrite", "--prefix", "A"], ["--overwrite", "--prefix", "B"]):
        assert run(folder, "--output", table, *options) == 0
        assert read_captions(table)["2.mp4"] == ["Mine."]


def test_a_persons_column_with_one_of_our_names_is_set_aside(run, folder):
    (table := folder / "out.csv").write_text("file_name,caption,Model\n1.mp4,,Canon\n")
    assert run(folder, "--output", table) == 0
    assert json.loads((folder / "out.replaced.jsonl").read_text())["model"] == "Canon"


def test_a_typed_last_row_may_start_as_the_models_does(run, folder):
    run(folder / "1.mp4", "--output", table := folder / "out.csv")
    table.write_bytes(table.read_bytes() + f"1.mp4,{RED[:5]}".encode())
    assert run(folder, "--output", table) == 0
    assert read_captions(table)["1.mp4"] == [RED, RED[:5]]


def test_a_row_typed_during_a_job_is_its_videos_only_one(folder):
    table, write = start(folder, "out.csv", "A", ["1.mp4", "2.mp4"])
    write("1.mp4")
    with (folder / "out.csv").open("a") as file:
        file.write("1.mp4,Also mine.\n2.mp4,Mine.\n")
    write("2.mp4")
    table.finish()
    assert read_captions(folder / "out.csv") == {"1.mp4": ["A", "Also mine."], "2.mp4": ["Mine."]}
