"""What is fetched from the Hub, with which options, and what is said when it cannot be."""

import json
import logging
import pickle
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from hub import TOKEN, Repo, serving_hub
from huggingface_hub import constants, hf_hub_download
from tiny import CAPTIONS, colour_frames
from tiny_llm import save_smolvlm
from transformers import PreTrainedModel, pipeline

from video_captioning import VideoIndex
from video_captioning.cli.main import main
from video_captioning.metrics import identification
from video_captioning.model.backbones import fetch_backbone, fetch_with_tokenizer, limit_hub_timeouts
from video_captioning.speech import Transcriber


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.delenv("HF_TOKEN", raising=False)
    with serving_hub(tmp_path / "default") as server:
        yield server


@pytest.fixture
def go_offline(monkeypatch):
    return lambda: monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


@pytest.fixture
def thin(hub, checkpoint, backbones, tmp_path):
    """The tiny model's folder, with its backbones on the Hub."""
    folder = Path(shutil.copytree(checkpoint, tmp_path / "thin"))
    config = json.loads((folder / "config.json").read_text())
    for kind in ("vision", "text"):
        hub.add_folder(f"tiny/{kind}", backbones[f"{kind}_backbone"])
        config[f"{kind}_backbone"] = f"tiny/{kind}"
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    """A Whisper whose tokenizer is in the older format, as in many fine-tuned repositories."""
    folder = tmp_path_factory.mktemp("whisper")
    sizes = {"layers": 1, "attention_heads": 1, "ffn_dim": 8}
    sizes = {f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()}
    ids = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 0)
    config = transformers.WhisperConfig(vocab_size=4, d_model=8, begin_suppress_tokens=None, **sizes, **ids)
    transformers.WhisperForConditionalGeneration(config).save_pretrained(folder)
    transformers.WhisperFeatureExtractor().save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({"<|endoftext|>": 0, "h": 1, "i": 2, "hi": 3}))
    (folder / "merges.txt").write_text("#version: 0.2\nh i\n")
    return folder


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def search(captioner, clips, folder):
    index = VideoIndex(clips, captioner, folder / "index.sqlite")
    index.update()
    return index.search("a red light")


def test_a_download_is_announced_once_and_then_needs_no_network(hub, caplog, capsys):
    hub.repos["model", "tiny/a"] = Repo(files={"config.json": b"{}", "model.safetensors": bytes(2_000_000)})
    with caplog.at_level(logging.WARNING, "video_captioning"):
        folder = fetch_backbone("tiny/a", None)
        hub.requests.clear()
        assert fetch_backbone("tiny/a", None) == fetch_backbone("tiny/a", folder.name) == folder
    assert not hub.requests
    assert [record.getMessage() for record in caplog.records if record.name.startswith("video_captioning")] == [
        "Downloading tiny/a from the Hugging Face Hub (2 MB, only once)."
    ]
    assert "dry-run" not in capsys.readouterr().err


@pytest.mark.parametrize(
    "weights", [["model.safetensors"], ["model-00001-of-00001.safetensors", "model.safetensors.index.json"]]
)
def test_other_copies_of_the_weights_are_not_fetched(hub, weights):
    copies = ["model.fp32-00001-of-00002.safetensors", "model.fp16.safetensors", "pytorch_model.bin"]
    hub.repos["model", "tiny/a"] = Repo(files={name: name.encode() for name in ("config.json", *weights, *copies)})
    assert names_in(fetch_backbone("tiny/a", None)) == {"config.json", *weights}


@pytest.mark.parametrize("setting", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_a_timeout_of_years_does_not_stop_a_download(hub, monkeypatch, setting):
    monkeypatch.setattr(constants, setting, 1_500_000_000)
    limit_hub_timeouts()
    hub.repos["model", "tiny/a"] = Repo(files={"config.json": b"{}"})
    assert names_in(fetch_backbone("tiny/a", None)) == {"config.json"}


def cache_weights_as_we_do(name):
    fetch_backbone(name, None)


def cache_weights_as_transformers_does(name):
    for file in ("config.json", "model.safetensors"):
        hf_hub_download(name, file)


@pytest.mark.parametrize("cache_weights", [cache_weights_as_we_do, cache_weights_as_transformers_does])
class TestWithOnlyTheWeightsCached:
    def test_the_judge_reads_words(self, hub, backbones, cache_weights):
        hub.add_folder(identification.JUDGE, backbones["text_backbone"])
        cache_weights(identification.JUDGE)
        tokenizer, _ = identification._load_judge.__wrapped__()
        assert tokenizer.decode(tokenizer.encode(" a red light")) == " a red light"

    def test_whisper_loads(self, hub, whisper, cache_weights):
        hub.add_folder("tiny/whisper", whisper)
        cache_weights("tiny/whisper")
        _, processor = Transcriber("tiny/whisper")._whisper
        assert processor.tokenizer.tokenize("hi") == ["hi"]

    def test_offline_the_weights_load_and_the_tokenizer_is_missed(self, hub, backbones, cache_weights, go_offline):
        hub.add_folder("tiny/a", backbones["text_backbone"])
        cache_weights("tiny/a")
        go_offline()
        assert "model.safetensors" in names_in(fetch_backbone("tiny/a", None))
        with pytest.raises(OSError, match="tiny/a is not on this machine yet"):
            fetch_with_tokenizer("tiny/a", None)


def test_a_hub_that_cannot_be_reached_is_not_blamed_on_the_tokenizer(hub, backbones):
    hub.add_folder("tiny/a", backbones["vision_backbone"])
    commit = fetch_backbone("tiny/a", None).name
    hub.shutdown()
    hub.server_close()
    for name in ("tiny/a", "tiny/b"):
        with pytest.raises(OSError, match=f"^{name} is not on this machine yet.* Hub cannot be reached"):
            fetch_with_tokenizer(name, commit)


def test_a_folder_without_a_tokenizer_is_refused(tmp_path):
    with pytest.raises(OSError, match="has no tokenizer"):
        fetch_with_tokenizer(str(tmp_path), None)


def test_a_repository_that_does_not_exist_is_named(hub):
    with pytest.raises(OSError, match=r"(?s)Not Found.*tiny/absent"):
        fetch_backbone("tiny/absent", None)


def test_a_first_run_offline_says_so_in_one_line(thin, clips, go_offline, capsys):
    go_offline()
    assert main(["caption", str(clips / "red.mp4"), "--model", thin]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: tiny/vision is not on this machine yet, and it could not be downloaded")


def test_damaged_weights_are_reported_in_one_line(thin, clips, capsys):
    Path(thin, "model.safetensors").write_bytes(b"cut off")
    assert main(["caption", str(clips / "red.mp4"), "--model", thin]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"error: Cannot load the weights of {thin}")


def test_local_files_only_holds_for_all_that_loads_later(hub, thin, whisper, clips, tmp_path):
    hub.add_folder("tiny/whisper", whisper)
    pipeline("video-captioning", model=thin)
    hub.requests.clear()
    captioner = pipeline("video-captioning", model=thin, speech_model="tiny/whisper", local_files_only=True)
    with pytest.raises(OSError, match=r"tiny/vision is not on this machine yet.*local_files_only"):
        search(captioner, clips, tmp_path)
    with pytest.raises(OSError, match=r"tiny/whisper is not on this machine yet.*local_files_only"):
        _ = captioner.transcriber._whisper
    assert not hub.requests


def load_private(hub, folder, whisper, cache):
    """A pipeline from a branch of a private repository, with every other repository private too."""
    hub.add_folder("me/model", folder, private=True, branch="v2")
    hub.add_folder("me/whisper", whisper)
    for repo in hub.repos.values():
        repo.private = True
    options = {"token": TOKEN, "revision": "v2", "model_kwargs": {"cache_dir": cache}}
    return pipeline("video-captioning", model="me/model", speech_model="me/whisper", device="cpu", **options)


def test_hub_options_reach_the_text_tower_and_whisper(hub, thin, whisper, clips, tmp_path):
    captioner = load_private(hub, thin, whisper, tmp_path / "mine")
    assert captioner(colour_frames("red"))[0]["generated_text"] == CAPTIONS["red"]
    assert search(captioner, clips, tmp_path)
    assert captioner.transcriber._whisper
    assert not list((tmp_path / "default").glob("*/blobs/*"))


def test_hub_options_reach_the_processor_of_a_video_llm(hub, whisper, tmp_path):
    captioner = load_private(hub, save_smolvlm(tmp_path / "llm"), whisper, tmp_path / "mine")
    assert captioner(colour_frames("red"), max_new_tokens=2)
    assert captioner.transcriber._whisper
    assert not list((tmp_path / "default").glob("*/blobs/*"))


def test_the_token_is_neither_saved_nor_pickled(hub, thin, whisper, tmp_path):
    captioner = load_private(hub, thin, whisper, tmp_path / "mine")
    captioner.save_pretrained(tmp_path / "saved")
    pickled = pickle.dumps(captioner)
    for content in (pickled, *(path.read_bytes() for path in (tmp_path / "saved").iterdir())):
        assert TOKEN.encode() not in content
    assert pickle.loads(pickled).hub_options["cache_dir"] == tmp_path / "mine"
    assert not json.loads((tmp_path / "saved" / "config.json").read_text())["self_contained"]


def test_no_model_asks_for_hub_kernels(checkpoint, backbones, whisper, clips, tmp_path, monkeypatch):
    asked = {}
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    monkeypatch.setattr(
        PreTrainedModel, "set_use_kernels", lambda model, wanted, *_: asked.update({type(model).__name__: wanted})
    )
    monkeypatch.setattr(identification, "JUDGE", backbones["text_backbone"])
    model = transformers.AutoModelForImageTextToText.from_pretrained(checkpoint, dtype=torch.float32)
    captioner = pipeline("video-captioning", model=model, speech_model=whisper)
    search(captioner, clips, tmp_path)
    assert captioner.transcriber._whisper and identification._load_judge.__wrapped__()
    pipeline("video-captioning", model=save_smolvlm(tmp_path / "llm"))
    assert len(asked) == 6
    assert not any(asked.values()), asked
