import io
import re
import time
from itertools import accumulate, pairwise

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from video_captioning.text import subtitles
from video_captioning.text.chapters import MAX_TITLE_LENGTH, to_chapters
from video_captioning.text.cues import Cue, format_time
from video_captioning.text.subtitles import read_subtitles, to_srt, to_vtt

SRT = """1
00:00:01,000 --> 00:00:02,500 X1:10 X2:20
{\\an8}<i>Chop the</i>
<font color="red">jalapeño</font> & fry it.

2
00:00:03,000 --> 00:00:04,000
[Music] ♪ la la la ♪

3
01:00:05,000 --> 01:00:06,000
- (laughs) How many?
- 42
"""
VTT = """WEBVTT - a title

STYLE
::cue { color: red }

last
01:00:05.000 --> 01:00:06.000
<v Ann>How many?
42

NOTE never
spoken

the first cue
00:01.000 --> 00:02.500 align:start
&gt;&gt; Chop the <c.red>jalapeño</c> &amp; fry it.
"""
SAID = [Cue(1, 2.5, "Chop the jalapeño & fry it."), Cue(3605, 3606, "How many? 42")]
YOUTUBE = """WEBVTT
Kind: captions

00:00:00.000 --> 00:00:01.990 align:start position:0%
\x20
add<00:00:00.500><c> the</c><00:00:01.000><c> salt</c>

00:00:01.990 --> 00:00:02.000 align:start position:0%
add the salt
\x20

00:00:02.000 --> 00:00:03.990 align:start position:0%
add the salt
and<00:00:03.000><c> stir</c>

00:00:09.000 --> 00:00:10.000 align:start position:0%
\x20
and stir
"""
SAVED_AS = {
    "plain": str.encode,
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "cr-cr-lf": lambda text: text.replace("\n", "\r\r\n").encode(),
    "windows-1252": lambda text: text.replace("♪ la la la ♪", "").encode("cp1252"),
    "padded": lambda text: ("\n" + text.replace("\n", " \n") + "\n\n").encode(),
    "no-last-newline": lambda text: text.rstrip().encode(),
}
MARKUP = "<b>1 & 2</b> {\\an8}\n\n9\n00:00:01,000 --> 00:00:02,000\r\0 \\N"


def read(tmp_path, content):
    (tmp_path / "talk.srt").write_bytes(content)
    return read_subtitles(tmp_path / "talk.srt")


def chunks_of(*events):
    return [{"timestamp": (start, end), "text": text} for start, end, text in events]


def played(content):
    """What FFmpeg shows, as its start, end and text in the ASS notation."""
    with av.open(io.BytesIO(content.encode())) as container:
        return [
            (packet.pts / 1000, (packet.pts + packet.duration) / 1000, line.ass.decode().split(",", 8)[8])
            for packet in container.demux()
            if packet.size
            for line in packet.decode()
        ]


@pytest.mark.parametrize("text", [SRT, VTT], ids=["srt", "vtt"])
@pytest.mark.parametrize("form", SAVED_AS)
def test_only_what_is_said_is_read(tmp_path, text, form):
    assert read(tmp_path, SAVED_AS[form](text)) == SAID


def test_rolling_captions_say_each_line_once(tmp_path):
    expected = [Cue(0, 1.99, "add the salt"), Cue(2, 3.99, "and stir"), Cue(9, 10, "and stir")]
    assert read(tmp_path, YOUTUBE.encode()) == expected


@pytest.mark.parametrize("content", [b"", b"WEBVTT\n"])
def test_a_file_without_cues_has_no_speech(tmp_path, content):
    assert read(tmp_path, content) == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"my notes", "not an SRT or WebVTT file"),
        (b"1\n00:00:01,000 --> soon\nHello", "line 2: the timing is"),
        (b"1\n00:00:03,000 --> 00:00:02,000\nHello", "line 2: the cue ends before it starts"),
        (b"\n" * 1001, "over the limit of 1,000 bytes"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(subtitles, "MAX_SUBTITLE_BYTES", 1000)
    with pytest.raises(ValueError, match=rf"talk\.srt.*{cause}"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "timing",
    [
        "-1:58:00,300 --> -1:58:03,540",
        "00:00:05,000 --> 00:00:04,900",
        "00:00:05,000 --> soon",
        "NaN:NaN:NaN,NaN --> 00:00:06,000",
        "00:00:-5,000 --> 00:00:06,000",
    ],
)
def test_a_bad_cue_costs_only_itself(tmp_path, caplog, timing):
    text = SRT.replace("\n3\n", f"\n3\n{timing}\nnever said\n\n4\n")
    assert read(tmp_path, text.encode()) == SAID
    assert "talk.srt: left out 1 of 4 cues. On line 11" in caplog.text


@pytest.mark.parametrize("text", [SRT, VTT], ids=["srt", "vtt"])
@pytest.mark.parametrize("filler", ["\n", " \n", "\r", "\xa0\n", " ", "(", "<", "-", "[\n"])
def test_long_runs_take_no_time(tmp_path, text, filler):
    start = time.process_time()
    assert read(tmp_path, f"{text}{filler * 200_000}".encode())[0] == SAID[0]
    assert time.process_time() - start < 5


@given(
    st.lists(st.tuples(st.integers(0, 10**8), st.integers(1, 10**5)), max_size=5), st.sampled_from([to_srt, to_vtt])
)
def test_written_times_are_read_back(tmp_path_factory, spans, write):
    events = [(start / 1000, (start + length) / 1000, f"cue {n}") for n, (start, length) in enumerate(spans)]
    cues = read(tmp_path_factory.getbasetemp(), write(chunks_of(*events)).encode())
    assert cues == sorted(Cue(*event) for event in events)


@pytest.mark.parametrize(
    ("seconds", "shown"), [(0, "0:00.0"), (7.6, "0:07.6"), (59.97, "0:59.9"), (754, "12:34.0"), (3723.3, "1:02:03.3")]
)
def test_a_time_is_rounded_down_as_a_player_shows_it(seconds, shown):
    assert (format_time(seconds, tenths=True), format_time(seconds)) == (shown, shown[:-2])


@pytest.mark.parametrize("write", [to_srt, to_vtt])
def test_a_player_shows_what_was_written(tmp_path, write):
    events = [(0, 59.9996, "A man cooks & eats."), (60, 61, " "), (3600.25, 36000, "海で泳ぐ。")]
    expected = [(0, 60, events[0][2]), events[2]]
    assert played(write(chunks_of(*events))) == expected
    assert read(tmp_path, write(chunks_of(*events)).encode()) == [Cue(*event) for event in expected]


@pytest.mark.parametrize("write", [to_srt, to_vtt])
def test_text_never_becomes_markup_or_another_cue(write):
    ((start, end, shown),) = played(write(chunks_of((0, 0, MARKUP))))
    assert start < end and "1 & 2" in shown and "an8" in shown and "00:00:02,000" in shown
    assert not re.search(r"(?<!\\)\{\\[ab]|\\N", shown)


def test_chapters_join_short_events_and_repeats():
    chunks = chunks_of(
        (2, 4, "A logo spins."),
        (4, 30.7, "A man is frying shrimp in a large black pan on the stove while talking."),
        (30.7, 45, "There is a clock at 12:30 <b>."),
        (50, 3700, "The dog runs."),
        (3700, 3720, "A dog runs."),
        (3720, 3740, "iPhones lie on a desk."),
        (3740, 3742, "Credits roll."),
    )
    assert to_chapters(chunks).splitlines() == [
        "0:00 Man is frying shrimp in a large black pan",
        "0:30 Clock at 12\u223630 \uff1cb\uff1e",
        "0:50 Dog runs",
        "1:02:00 iPhones lie on a desk",
    ]


def test_too_few_chapters_come_with_a_warning(caplog):
    assert to_chapters(chunks_of((0, 3, "A cat sleeps.")), "cat.mp4") == "0:00 Cat sleeps\n"
    assert "YouTube needs 3 chapters to show any, and cat.mp4 has 1" in caplog.text


@given(st.lists(st.tuples(st.floats(0.1, 40), st.text(max_size=80).map("x{}".format)), min_size=1, max_size=12))
def test_chapters_keep_youtubes_rules(events):
    edges = list(accumulate((length for length, _ in events), initial=0))
    chunks = chunks_of(*((*span, text) for span, (_, text) in zip(pairwise(edges), events, strict=True)))
    lines = [re.fullmatch(r"(\d+):(\d\d) ([^<>]+)", line) for line in to_chapters(chunks).splitlines()]
    starts = [60 * int(line[1]) + int(line[2]) for line in lines]
    assert starts[0] == 0 and all(len(line[3]) <= MAX_TITLE_LENGTH for line in lines)
    assert len(starts) == 1 or all(end - start >= 10 for start, end in pairwise([*starts, edges[-1]]))
