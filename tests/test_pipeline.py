import io
import itertools

import datasets
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from tiny import CAPTIONS, colour_frames
from transformers.pipelines.pt_utils import KeyDataset

from video_captioning import VideoError
from video_captioning.generation.candidates import choose_different
from video_captioning.reader import read_video
from video_captioning.text.sentences import as_sentence, as_target

INPUT_KINDS = {
    "path": lambda path: path,
    "string": str,
    "bytes": lambda path: path.read_bytes(),
    "file": lambda path: io.BytesIO(path.read_bytes()),
    "dataset value": lambda path: {"path": path.name, "bytes": path.read_bytes()},
    "array": lambda path: colour_frames("green"),
    "tensor": lambda path: torch.tensor(colour_frames("green")),
    "images": lambda path: [Image.fromarray(frame) for frame in colour_frames("green")],
    "still": lambda path: Image.fromarray(colour_frames("green")[0]),
    "sampled": lambda path: read_video(path, 2),
}


def texts(results):
    return [result[0]["generated_text"] for result in results]


@pytest.mark.parametrize("kind", INPUT_KINDS)
def test_every_kind_of_input(captioner, clips, kind):
    (result,) = captioner(INPUT_KINDS[kind](clips / "green.mp4"))
    assert result == {"generated_text": CAPTIONS["green"], "score": pytest.approx(0.85, abs=0.15)}


def test_a_mixed_batch_equals_one_by_one(captioner, clips):
    videos = [*(clips / f"{name}.mp4" for name in CAPTIONS), INPUT_KINDS["images"](None), colour_frames("red", 9)]
    alone = [captioner(video) for video in videos]
    together = captioner(videos, batch_size=4)
    assert texts(together) == texts(alone) == [*CAPTIONS.values(), CAPTIONS["green"], CAPTIONS["red"]]
    assert [result[0]["score"] for result in together] == pytest.approx([result[0]["score"] for result in alone], 1e-4)


def test_an_endless_generator_streams(captioner):
    videos = (colour_frames(name) for name in itertools.cycle(CAPTIONS))
    assert texts(itertools.islice(captioner(videos, batch_size=2), 3)) == list(CAPTIONS.values())


def test_a_generator_may_close_each_file_before_the_next(captioner, clips):
    def files():
        for name in CAPTIONS:
            with (clips / f"{name}.mp4").open("rb") as file:
                yield file

    assert texts(captioner(files(), batch_size=3)) == list(CAPTIONS.values())


@pytest.mark.parametrize(
    "view",
    [
        lambda rows: rows,
        lambda rows: rows.to_iterable_dataset(),
        lambda rows: rows["video"],
        lambda rows: KeyDataset(rows, "video"),
    ],
)
def test_a_dataset_streams(captioner, clips, view):
    rows = datasets.Dataset.from_dict({"video": [str(clips / f"{name}.mp4") for name in CAPTIONS]})
    rows = rows.cast_column("video", datasets.Video())
    assert texts(captioner(view(rows))) == list(CAPTIONS.values())


def test_dataset_map(captioner, clips):
    rows = datasets.Dataset.from_dict({"video": [str(clips / f"{name}.mp4") for name in CAPTIONS]})
    rows = rows.cast_column("video", datasets.Video(decode=False))
    rows = rows.map(lambda batch: {"caption": texts(captioner(batch["video"], batch_size=2))}, batched=True)
    assert list(rows["caption"]) == list(CAPTIONS.values())


def test_nothing_in_gives_nothing_out(captioner):
    assert captioner([]) == list(captioner(iter([]))) == []


@pytest.mark.parametrize("options", [{}, {"do_sample": True, "temperature": 5.0}])
def test_several_captions_for_each_video(captioner, options):
    torch.manual_seed(0)
    results = captioner([colour_frames("red"), colour_frames("blue")], batch_size=2, num_return_sequences=3, **options)
    assert [len({item["generated_text"] for item in result}) for result in results] == [3, 3]
    if not options:
        assert texts(results) == [CAPTIONS["red"], CAPTIONS["blue"]]


def test_alternatives_differ_in_content():
    captions = ["A man is singing.", "The man is singing.", "A man is singing loudly.", "A band plays on stage."]
    assert choose_different(captions, 2) == [0, 3]
    assert choose_different(captions, 3) == [0, 2, 3]


@pytest.mark.parametrize(
    "options", [{"max_new_tokens": 4}, {"max_length": 9}, {"stop_strings": " is", "num_beams": 1}]
)
def test_generate_options_pass_through(captioner, options):
    assert captioner(colour_frames("red"), **options)[0]["generated_text"] == "A red light."


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"style": "funny"}, "detailed, concise"),
        ({"num_frames": 0}, "from 1 to 256"),
        ({"num_frames": 10**6}, "from 1 to 256"),
        ({"batch_size": 0}, "batch_size"),
        ({"num_workers": -1}, "num_workers"),
        ({"num_beam": 2}, "num_beam"),
    ],
)
def test_bad_options_are_named(captioner, options, message):
    with pytest.raises(ValueError, match=message):
        captioner(colour_frames("red"), **options)


def test_a_bad_file_is_named(captioner, tmp_path):
    with pytest.raises(VideoError, match=r"gone\.mp4: No such file"):
        captioner([colour_frames("red"), tmp_path / "gone.mp4"])


@given(st.lists(st.sampled_from(["a", "man", "Rubik's", "TV", "I", "iPhone", "in", "été"]), min_size=1, max_size=6))
def test_sentences_survive_a_round_trip(words):
    sentence = as_sentence(" ".join(words))
    assert sentence.endswith(".") and sentence[:-1].lower() == " ".join(words).lower()
    assert sentence[0].isupper() or words[0] == "iPhone"
    assert as_sentence(as_target(sentence)) == sentence


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        (" a owl holds a album", "An owl holds an album."),
        ("a one-eyed cat and the letter a on a euro", "A one-eyed cat and the letter a on a euro."),
        ('he says "hi."', 'He says "hi."'),
    ],
)
def test_text_becomes_a_proper_sentence(text, sentence):
    assert as_sentence(text) == sentence


@pytest.mark.parametrize("options", [{"batch_size": 3}, {"num_workers": 2}, {"return_timestamps": True}])
def test_a_bad_video_fails_alone_on_request(captioner, clips, tmp_path, options):
    videos = [clips / "red.mp4", tmp_path / "missing.mp4", b"no video", clips / "blue.mp4"]
    (red,), (missing,), (broken,), (blue,) = captioner(iter(videos), return_errors=True, **options)
    assert (red["generated_text"], blue["generated_text"]) == (CAPTIONS["red"], CAPTIONS["blue"])
    assert missing.keys() == broken.keys() == {"error"} and "missing.mp4" in missing["error"]
    with pytest.raises(VideoError, match=r"missing\.mp4"):
        captioner(videos, **options)


@pytest.mark.parametrize("timed", [False, True])
def test_every_request_passes_through_the_hooks(captioner, clips, monkeypatch, timed):
    called = []
    for name in ("preprocess", "_forward", "postprocess"):
        hook = getattr(captioner, name)
        monkeypatch.setattr(
            captioner, name, lambda *args, hook=hook, **kwargs: called.append(hook.__name__) or hook(*args, **kwargs)
        )
    (result,) = captioner(clips / "blue.mp4", return_timestamps=timed, return_duration=True)
    assert called == ["preprocess", "_forward", "postprocess"]
    assert result["duration"] == read_video(clips / "blue.mp4", 1).duration
