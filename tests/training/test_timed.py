import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from media import write_video
from tiny import CAPTIONS, colour_frames, make_recipe
from torch.nn.functional import normalize

from video_captioning import VideoCaptioningConfig
from video_captioning.events.sequence import LAST_TIME, EventWriter, time_of_frame
from video_captioning.generation.policy import DecodingPolicy
from video_captioning.generation.writing import CaptionWriter
from video_captioning.model.features import EncodedFrames
from video_captioning.processing_video_captioning import SPEECH_TOKENS
from video_captioning.text.cues import Cue, spoken_between
from video_captioning.training.event_sequences import join_clips
from video_captioning.training.examples import Example, Target
from video_captioning.training.groups import kept_indices
from video_captioning.training.packing import Packer, mask_spans
from video_captioning.training.run import train

MASK = 1000


def write_long_video(folder, name, colours):
    folder.mkdir(exist_ok=True)
    write_video(folder / f"{name}.mp4", np.concatenate([colour_frames(colour, 3) for colour in colours]), fps=1)
    return [(3 * place, 3 * place + 3, CAPTIONS[colour]) for place, colour in enumerate(colours)]


def train_on(tmp_path, checkpoint, source, **stage):
    recipe = make_recipe(tmp_path, None, init_from=checkpoint, sources={"long": source}, stage=stage)
    return VideoCaptioningConfig.from_pretrained(train(recipe))


@given(st.lists(st.integers(0, 99), min_size=1, max_size=80), st.integers(0, 99))
def test_masked_spans_restore_the_speech(ids, seed):
    damaged, hidden = mask_spans(ids, MASK, seed)
    spans = {}
    for token in hidden:
        if token >= MASK:
            span = spans[token] = []
        else:
            span.append(token)
    assert spans
    assert [token for item in damaged for token in spans.get(item, [item])] == ids


@given(st.integers(1, 300), st.floats(0.01, 1), st.floats(0.01, 1))
def test_a_larger_fraction_holds_a_smaller_one(count, first, second):
    small, large = (set(kept_indices(count, fraction)) for fraction in sorted([first, second]))
    assert small and small <= large <= set(range(count))


@given(st.integers(1, LAST_TIME))
def test_each_frame_of_a_window_has_its_own_time(count):
    times = [time_of_frame(frame, count) for frame in range(count + 1)]
    assert times == sorted(set(times)) and (times[0], times[-1]) == (0, LAST_TIME)


@given(st.lists(st.floats(0, 20), min_size=1, max_size=5))
def test_neighbouring_spans_share_out_every_spoken_word(cuts):
    speech = [Cue(0, 7, "one two three"), Cue(7, 7, "four"), Cue(9, 20, "five six")]
    edges = [0, *sorted(cuts), 21]
    parts = [spoken_between(speech, start, end) for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007
    assert " ".join(parts).split() == "one two three four five six".split()  # noqa: SIM905


def test_speech_keeps_to_its_budget_and_to_the_words_said_most(captioner):
    processor = captioner.processor
    ids = processor.speech_ids(
        " ".join(first + second for first in "qxz" for second in "bcdfgjklmnp") + " red, the Red"
    )
    assert len(ids) <= SPEECH_TOKENS
    assert processor.tokenizer.decode(ids).endswith(" red")


@given(st.integers(1, 7), st.integers(0, 99))
def test_a_sequence_is_packed_as_start_end_video_words(captioner, count, seed):
    clips = [Example(normalize(torch.ones(2, 32)), None, [Target("concise", "red")], ["red"])] * count
    sequence = join_clips(clips, np.random.default_rng(seed))
    batch = Packer(captioner.model, captioner.processor)([clips[0], sequence])
    ids, first_time = batch["text"]["input_ids"].flatten(), captioner.processor.control_id("time_0")
    expected = [time_of_frame(frame, len(sequence.frame_embeds)) for span in sequence.spans for frame in span]
    assert (ids[batch["times"][:, 1] + 1] - first_time).tolist() == expected[: 2 * len(sequence.events)]
    assert batch["times"][:, 2].tolist() == expected[: 2 * len(sequence.events)]
    assert len(batch["video"]["frame_embeds"]) == len(sequence.events) + 1


@pytest.mark.parametrize(("frames", "shortest"), [(1, 0), (2, 5), (30, 0), (230, 4)])
def test_even_an_untrained_decoder_writes_valid_times(captioner, frames, shortest):
    torch.manual_seed(frames)
    model, embeds = captioner.model, normalize(torch.randn(frames, 32))
    video, policy = (
        EncodedFrames(embeds[:1], embeds[:1, None]),
        DecodingPolicy.resolve(model, "concise", {"max_new_tokens": 3}),
    )
    writer = EventWriter(CaptionWriter(model, captioner.processor), policy, lambda span: video)
    cues = writer(embeds, np.arange(frames + 1) * 0.9, shortest * 0.9)
    times = [time for cue in cues for time in (cue.start, cue.end)]
    assert cues and times == sorted(times) and times[0] >= 0 and times[-1] <= frames * 0.9
    assert all(cue.end - cue.start >= 0.9 * min(max(shortest, 1), frames) - 1e-6 for cue in cues)


@pytest.mark.parametrize("with_videos", [True, False])
def test_timelines_teach_events(tmp_path, checkpoint, with_videos):
    events = write_long_video(tmp_path / "videos", "v_a", ["red", "blue", "green"])
    timeline = {"duration": 9, "timestamps": [event[:2] for event in events], "sentences": [e[2] for e in events]}
    (tmp_path / "train.json").write_text(json.dumps({"v_a": timeline}))
    source = {"path": str(tmp_path / "train.json"), "videos": str(tmp_path / "videos") if with_videos else None}
    config = train_on(tmp_path, checkpoint, source, objective={"boundaries": 1})
    assert "events" in config.skills and config.use_boundary_head


def test_missing_videos_of_a_timeline_are_listed(tmp_path, checkpoint):
    timeline = {"duration": 9, "timestamps": [[0, 3]], "sentences": ["red"]}
    (tmp_path / "train.json").write_text(json.dumps({"v_a": timeline, "v_b": timeline}))
    with pytest.raises(ValueError, match=r"(?s)2 of 2 videos.*v_a.*v_b"):
        train_on(tmp_path, checkpoint, {"path": str(tmp_path / "train.json"), "videos": str(tmp_path)})


def test_narrated_videos_train_both_objectives_without_labels(tmp_path, checkpoint, backbones, monkeypatch):
    events = write_long_video(tmp_path / "videos", "talk", ["red", "blue"])
    cues = [
        f"{n}\n00:00:0{start},000 --> 00:00:0{end},000\n{text}\n" for n, (start, end, text) in enumerate(events, 1)
    ]
    (tmp_path / "videos" / "talk.srt").write_text("\n".join(cues))
    tasks, continuation = set(), Packer._continuation
    monkeypatch.setattr(Packer, "_continuation", lambda *args: tasks.add(args[1].style) or continuation(*args))
    objective = {"distillation": 0.1, "teacher": backbones["text_backbone"], "reconstruction": 0.1}
    train_on(tmp_path, checkpoint, {"path": str(tmp_path / "videos"), "narrated": True}, objective=objective)
    assert tasks == {"transcript", "denoise"}
