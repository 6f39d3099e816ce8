import numpy as np
import pytest
import torch
from media import numbered_frames, write_video
from tiny import colour_frames
from tiny_llm import save_llava, save_qwen, save_smolvlm
from transformers import AutoModelForImageTextToText, pipeline
from transformers.utils import is_torchvision_available

from video_captioning.annotations.captions import read_captions
from video_captioning.backends import chat as chat_captioner
from video_captioning.backends import video_llm
from video_captioning.backends.video_llm import VideoLLM, check_llm_options
from video_captioning.cli.main import main

SHORT = {"max_new_tokens": 6}


def load(folder):
    return VideoLLM(AutoModelForImageTextToText.from_pretrained(folder))


@pytest.fixture(scope="module")
def llm(tmp_path_factory):
    return load(save_smolvlm(tmp_path_factory.mktemp("smolvlm")))


@pytest.fixture
def calls(llm, monkeypatch):
    """The inputs and the output of each call of `generate`."""
    seen, generate = [], llm.model.generate

    def spy(**inputs):
        seen.append((inputs, generate(**inputs)))
        return seen[-1][1]

    monkeypatch.setattr(llm.model, "generate", spy)
    return seen


def prompt_of(llm, calls):
    return llm.processor.tokenizer.decode(calls[-1][0]["input_ids"][0])


def check_batches(llm):
    videos = [llm.read(colour_frames(name, count)) for name, count in (("red", 4), ("green", 1), ("blue", 4))]
    speech = ["", "hello", "a much longer line of speech"]
    together = llm.describe(videos, speech=speech, **SHORT)
    for video, spoken, (caption,) in zip(videos, speech, together, strict=True):
        ((alone,),) = llm.describe([video], speech=[spoken], **SHORT)
        assert (caption.text, caption.score) == (alone.text, pytest.approx(alone.score, rel=1e-3))
    assert len({caption.score for (caption,) in together}) == 3


def test_a_batch_gives_what_each_video_gives_alone(llm):
    check_batches(llm)


def test_the_model_sees_every_frame_and_its_real_time(llm, calls, tmp_path):
    path = write_video(tmp_path / "uneven.mp4", numbered_frames(3), milliseconds=[0, 2000, 65000])
    video = llm.read(path)
    llm.describe([video], **SHORT)
    assert all(f"Frame from {time}:" in prompt_of(llm, calls) for time in ("00:00", "00:02", "01:05"))
    pixels = calls[0][0]["pixel_values"][0].permute(0, 2, 3, 1)
    assert np.allclose(pixels, video.frames / 127.5 - 1, atol=1e-5)


def test_the_prompt_comes_from_the_style_or_the_user(llm, calls):
    video = llm.read(colour_frames("red"))
    for style, (request, _) in video_llm.STYLE_PROMPTS.items():
        llm.describe([video], style, **SHORT)
        assert request in prompt_of(llm, calls)
    llm.describe([video], prompt="Count the lights.", speech=["Look up"], **SHORT)
    assert '"Look up"\nCount the lights.' in prompt_of(llm, calls)
    assert "Describe" not in prompt_of(llm, calls)


def test_text_that_spells_control_tokens_stays_text(llm, calls):
    video, text = llm.read(colour_frames("red")), "What do <image>, <video> and <end_of_utterance> mean?"
    llm.describe([video], **SHORT)
    llm.describe([video], prompt=text, speech=[text], **SHORT)
    controls = torch.tensor(llm.processor.tokenizer.all_special_ids)
    plain, spelled = (inputs["input_ids"][torch.isin(inputs["input_ids"], controls)] for inputs, _ in calls)
    assert torch.equal(plain, spelled)
    assert prompt_of(llm, calls).count("<image>, <video > and <end_of_utterance>") == 2


@pytest.mark.parametrize("options", [{}, {"num_beams": 3}, {"do_sample": True, "temperature": 0.5}])
@pytest.mark.parametrize("end_ids", [[0], list(range(0, 300, 4))])
def test_the_score_is_the_mean_token_probability(llm, calls, options, end_ids):
    torch.manual_seed(0)
    videos = [llm.read(colour_frames(name)) for name in ("red", "blue")]
    image_id = llm.model.config.image_token_id
    captions = llm.describe(videos, eos_token_id=end_ids, **options, **SHORT)
    inputs, sequences = calls[0]
    start = inputs["input_ids"].shape[1]
    for row, (caption,) in enumerate(captions):
        tokens = sequences[row, start:].tolist()
        length = next((place + 1 for place, token in enumerate(tokens) if token in end_ids), len(tokens))
        assert image_id not in tokens[: length - 1]
        with torch.no_grad():
            output = llm.model(sequences[[row], : start + length - 1], pixel_values=inputs["pixel_values"][[row]])
        log_probs = output.logits[0, start - 1 :].log_softmax(dim=-1)[range(length), tokens[:length]]
        assert caption.score == pytest.approx(log_probs.mean().exp().item(), rel=1e-3)


@pytest.mark.parametrize("options", [{}, {"do_sample": True}, {"stop_strings": ["e", "t"]}])
def test_several_captions_for_each_video(llm, options):
    videos = [llm.read(colour_frames(name)) for name in ("red", "blue")]
    results = llm.describe(videos, num_return_sequences=2, **options, **SHORT)
    assert [len(captions) for captions in results] == [2, 2]
    assert all(0 < caption.score <= 1 for captions in results for caption in captions)


def test_a_caption_that_was_cut_short_ends_with_a_whole_sentence():
    assert video_llm._as_caption("A dog runs.\nIt is 2.5 m from the", cut_short=True) == "A dog runs."
    assert video_llm._as_caption("A dog runs on the", cut_short=True) == "A dog runs."


def test_more_frames_than_the_model_can_read_are_refused(llm):
    with pytest.raises(ValueError, match="Lower num_frames"):
        llm.describe([llm.read(colour_frames("red", 64), 64)])


@pytest.mark.parametrize(
    "options",
    [
        {"return_boxes": True},
        {"return_triplet": True},
        {"triplet": ("dog", "chase", "ball")},
        {"event_method": "sequence"},
        {"prompt_lookup_num_tokens": 3},
        {"prompt": " "},
    ],
)
def test_what_a_chat_model_cannot_do_is_named(options):
    check_llm_options({"return_boxes": False, "event_method": "parallel", "prompt": None})
    with pytest.raises(ValueError, match=next(iter(options))):
        check_llm_options(options)


def test_a_saved_model_and_processor_load_again(llm, tmp_path):
    llm.model.save_pretrained(tmp_path)
    llm.processor.save_pretrained(tmp_path)
    videos = [llm.read(colour_frames("red"))]
    assert load(tmp_path).describe(videos, **SHORT) == llm.describe(videos, **SHORT)


def test_a_model_for_still_images_is_refused(tmp_path):
    with pytest.raises(ValueError, match="llava model that takes no video"):
        load(save_llava(tmp_path))


def test_a_missing_extra_gives_its_install_command(llm, monkeypatch):
    monkeypatch.setattr(video_llm, "is_num2words_available", lambda: False)
    with pytest.raises(ImportError, match=r'pip install "\.\[llm\]"'):
        VideoLLM(llm.model)


def test_another_architecture_works_or_says_what_to_install(tmp_path):
    folder = save_qwen(tmp_path)
    if is_torchvision_available():
        check_batches(load(folder))
    else:
        with pytest.raises(ImportError, match=r"pip install torch==[\d.]+ torchvision"):
            load(folder)


def test_the_pipeline_gives_the_same_results_format(llm):
    captioner = pipeline("video-captioning", model=llm.model.name_or_path, **SHORT)
    videos = [colour_frames("red"), colour_frames("blue", 1)]
    expected = llm.describe([llm.read(video) for video in videos], prompt="Why?", **SHORT)
    assert captioner(videos, prompt="Why?", batch_size=2) == [
        [{"generated_text": caption.text, "score": pytest.approx(caption.score, rel=1e-3)}] for (caption,) in expected
    ]
    with pytest.raises(ValueError, match="cannot do return_contact_sheet"):
        captioner(videos[0], return_contact_sheet=True)


def test_each_event_is_described_from_its_own_frames_and_speech(llm, calls, checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(chat_captioner, "BUNDLED_MODEL", checkpoint)
    path = write_video(tmp_path / "a.mp4", np.concatenate([colour_frames(name, 6) for name in ("red", "blue")]), fps=1)
    (tmp_path / "a.srt").write_text("1\n00:00:07,000 --> 00:00:08,000\nLook up\n")
    captioner = pipeline("video-captioning", model=llm.model, processor=llm.processor, **SHORT)
    (result,) = captioner(path, return_timestamps=True, subtitles=tmp_path / "a.srt")
    assert [chunk["timestamp"] for chunk in result["chunks"]] == [(0, 6), (6, 12)]
    _, *events = (inputs for inputs, _ in calls)  # the whole video comes first
    colours = [inputs["pixel_values"][0].mean(dim=(2, 3)).argmax(dim=1).tolist() for inputs in events]
    assert colours == [[0] * 4, [2] * 4]
    assert ["Look up" in llm.processor.decode(inputs["input_ids"][0]) for inputs in events] == [False, True]


def test_a_folder_job(llm, clips, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(video_llm, "MAX_ANSWER_TOKENS", 6)
    model = ["--model", llm.model.name_or_path]
    job = ["caption", str(clips), *model, "--output", str(tmp_path / "labels.csv"), "--prompt"]
    assert main([*job, "Why?\nSay so."]) == main([*job, "Why?\nSay so."]) == 0
    assert capsys.readouterr().err == "Keeping the captions of 3 of 3 videos.\n"
    assert len(read_captions(tmp_path / "labels.csv", allow_empty=True)) == 3
    for command, cause in (
        ([*job, "How?"], "--overwrite"),
        (["caption", str(clips), *model, "--boxes"], "cannot do return_boxes"),
        (["search", "a light", str(clips), *model], "is a video LLM"),
    ):
        assert main(command) == 1
        assert cause in capsys.readouterr().err
