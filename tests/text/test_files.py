import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from video_captioning.text.files import TextFileError, decode_text, read_text

LAYOUTS = ["{}", "file_name,caption\na.mp4,{}\n", "a.mp4,A dog runs\n" * 300 + "b.mp4,{}\n" + "c.mp4,A cat\n" * 200]
WESTERN = [
    *("It\u2019s a café", "don\u2019t", "é", "crème brûlée", "jalapeño", "São João à noite", "Größe", "¿Qué? ¡Sí!"),
    *("£5 or €6", "350°F, ½ cup", "“Hi” — she said…", "# coding: latin2 è"),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_short_and_long_files_come_out_as_they_were_typed(tmp_path, encoding):
    for text in (layout.format(words) for layout in LAYOUTS for words in WESTERN):
        (tmp_path / "a.txt").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "a.txt") == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff")))
def test_valid_utf_8_is_never_taken_for_anything_else(text):
    assert decode_text(text.encode(), "a.txt") == text


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_every_line_end_becomes_a_line_feed(tmp_path, line_end):
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress("a\n\nb\n".replace("\n", line_end).encode()))
    assert read_text(tmp_path / "a.txt.gz") == "a\n\nb\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Мужчина режет лук на кухне", "cp1251"), ("男性が台所で玉ねぎを切っています", "cp932")],
)
def test_another_code_page_is_refused(text, encoding):
    with pytest.raises(TextFileError, match=r"a\.csv: .*save the file as UTF-8"):
        decode_text(LAYOUTS[1].format(text).encode(encoding), "a.csv")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent", "no such file"), (".", "this is a folder"), ("a", "over the limit of 99"), ("a.gz", "over the limit")],
)
def test_errors_name_the_cause(tmp_path, name, cause):
    (tmp_path / "a").write_bytes(b"a" * 100)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"a" * 100))
    with pytest.raises(TextFileError, match=cause):
        read_text(tmp_path / name, max_bytes=99)
