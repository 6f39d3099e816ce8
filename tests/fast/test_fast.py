import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from tiny import CAPTIONS, colour_frames
from torch.nn.functional import gelu, linear
from transformers import pipeline

from video_captioning import BUNDLED_MODEL, VideoCaptioningModel
from video_captioning.fast.int8 import Int8Linear, has_int8_kernels
from video_captioning.fast.mapped_weights import MappedWeights
from video_captioning.fast.twin import Int8Twin, fast_model, frames_to_encode, half_twin

needs_int8 = pytest.mark.skipif(not has_int8_kernels(), reason="needs an x86 CPU with AVX2")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
VIDEOS = [colour_frames(name) for name in CAPTIONS]


def texts(results):
    return [result[0]["generated_text"] for result in results]


@pytest.fixture
def own_captioner(checkpoint):
    """One that a test may change."""
    return pipeline("video-captioning", model=checkpoint, device="cpu")


@needs_int8
@given(
    shape=st.sampled_from([(96, 40), (40, 96), (7, 33)]),
    sizes=st.lists(st.sampled_from([0, 1e-3, 1, 1e3]), min_size=1, max_size=5),
    activated=st.booleans(),
    seed=st.integers(0, 99),
)
def test_each_token_is_rounded_by_its_own_size(shape, sizes, activated, seed):
    torch.manual_seed(seed)
    weight, inputs = torch.randn(shape), torch.randn(len(sizes), shape[1])
    inputs = (gelu(inputs) if activated else inputs) * torch.tensor(sizes)[:, None]
    layer, exact = Int8Linear(weight), linear(inputs, weight)
    assert ((layer(inputs) - exact).norm(dim=1) <= 0.05 * exact.norm(dim=1) + 1e-9).all()
    assert torch.equal(layer(inputs)[:1], layer(inputs[:1]))


@needs_int8
def test_the_largest_products_do_not_overflow_without_vnni():
    script = (
        "import runpy, sys, torch\n"
        "layer = runpy.run_path(sys.argv[1])['Int8Linear'](torch.ones(256, 256))\n"
        "for tokens in (1, 200): torch.testing.assert_close(layer(torch.ones(tokens, 256)).unique().item(), 256.0,"
        " atol=0.01, rtol=0)"
    )
    module = sys.modules[Int8Linear.__module__].__file__  # run alone, to spare the import of transformers
    subprocess.run([sys.executable, "-c", script, module], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True)


@needs_int8
def test_the_default_is_int8_and_agrees_with_the_plain_path(captioner, checkpoint):
    plain = pipeline("video-captioning", model=checkpoint, device="cpu", quantize=False)
    assert isinstance(captioner.backend.model, Int8Twin) and plain.backend.model is plain.model
    assert captioner(VIDEOS) == [
        [result | {"score": pytest.approx(result["score"], abs=0.02)}] for (result,) in plain(VIDEOS)
    ]
    torch.testing.assert_close(captioner.model.state_dict(), plain.model.state_dict(), atol=0, rtol=0)


@needs_int8
def test_the_twin_is_kept_and_cannot_be_saved(captioner, tmp_path):
    assert fast_model(captioner.model) is fast_model(captioner.model)
    with pytest.raises(ValueError, match="only runs"):
        fast_model(captioner.model).save_pretrained(tmp_path)


@pytest.mark.parametrize("fused", [False, True])
def test_the_pipeline_follows_fine_tuning(own_captioner, fused):
    assert texts(own_captioner(VIDEOS[:1])) == [CAPTIONS["red"]]
    model, inputs = own_captioner.model, own_captioner.processor(VIDEOS[0], CAPTIONS["blue"])
    adapter = [weight for name, weight in model.named_parameters() if ".lora_" in name]
    optimizer = torch.optim.AdamW(adapter, lr=0.02, fused=fused)
    for _ in range(30):
        optimizer.zero_grad()
        model(**inputs).loss.backward()
        optimizer.step()
    assert texts(own_captioner(VIDEOS[:1])) == [CAPTIONS["blue"]]


def test_the_pipeline_follows_a_new_model_and_its_settings(own_captioner, checkpoint):
    own_captioner(VIDEOS[0])
    own_captioner.model = VideoCaptioningModel.from_pretrained(checkpoint)
    own_captioner.model.generation_config.max_new_tokens = 4
    assert texts(own_captioner(VIDEOS[:1])) == ["A red light."]


def test_the_twin_of_a_subclass_keeps_its_methods(checkpoint, captioner):
    class Blind(VideoCaptioningModel):
        def encode(self, pixel_values):
            return super().encode(torch.zeros_like(pixel_values))

    twin = fast_model(Blind.from_pretrained(checkpoint))
    assert fast_model(twin) is twin
    assert len(set(captioner.processor.decode_captions(twin.generate(**captioner.processor(VIDEOS))))) == 1


def test_threads_that_share_a_pipeline_get_their_own_captions(own_captioner):
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(own_captioner, VIDEOS * 3))
    assert results == [own_captioner(video) for video in VIDEOS] * 3


def test_a_pipeline_that_has_run_can_be_pickled(captioner):
    before = captioner(VIDEOS)
    assert pickle.loads(pickle.dumps(captioner))(VIDEOS) == before


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_model_in_half_precision_has_a_fast_path(checkpoint, dtype):
    captioner = pipeline("video-captioning", model=checkpoint, device="cpu", dtype=dtype)
    assert texts(captioner(VIDEOS)) == list(CAPTIONS.values())


def test_only_a_frame_that_looks_the_same_stands_in():
    torch.manual_seed(0)
    still = torch.rand(3, 224, 224) - 0.5
    grainy, with_ball = still + 0.02 * torch.randn_like(still), still.clone()
    with_ball[:, 100:112, 100:112] = 1
    assert frames_to_encode(torch.stack([still, grainy, with_ball, with_ball])).tolist() == [0, 0, 2, 2]
    fading = torch.stack([still + 0.01 * step for step in range(60)])
    assert (fading - fading[frames_to_encode(fading)]).max() < 0.3


def test_releasing_mapped_weights_never_changes_them(tmp_path):
    for name in ("kept", "edited"):
        save_file({"weight": torch.ones(100_000)}, tmp_path / name)
    kept, edited = (load_file(tmp_path / name)["weight"] for name in ("kept", "edited"))
    weights = [kept, edited.mul_(2), torch.full((100_000,), 3.0)]
    MappedWeights().release(weights)
    assert [weight.unique().tolist() for weight in weights] == [[1], [2], [3]]


def test_the_gpu_twin_agrees_when_run_on_a_cpu(captioner):
    twin = half_twin(captioner.model)
    assert twin.vision_model.dtype == twin.language_model.dtype == torch.float16
    assert {weight.dtype for weight in captioner.model.parameters()} == {torch.float32}
    assert captioner.processor.decode_captions(twin.generate(**captioner.processor(VIDEOS))) == list(CAPTIONS.values())


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize(
    "options", [{}, {"num_beams": 1}, {"do_sample": True, "top_k": 1}, {"repetition_penalty": 1.1}]
)
def test_a_gpu_batch_is_in_half_precision(checkpoint, clips, options):
    captioner = pipeline("video-captioning", model=checkpoint, device="cuda")
    results = captioner([clips / f"{name}.mp4" for name in CAPTIONS] * 3, batch_size=4, num_workers=2, **options)
    assert texts(results) == list(CAPTIONS.values()) * 3
    assert captioner.backend.model.vision_model.dtype == torch.float16 and captioner.model.dtype == torch.float32


@pytest.mark.real_weights
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, needs_gpu])])
@torch.no_grad()
def test_the_real_twin_stays_close_to_float32(device):
    plain = pipeline("video-captioning", model=BUNDLED_MODEL, device=device, quantize=False)
    model, twin = plain.model, fast_model(plain.model)
    sample = Path(__file__).parents[2] / "examples" / "sample.mp4"
    inputs = plain.processor(sample, "A cat is looking at the camera.", num_frames=1).to(device)
    exact, rounded = (each.encode(inputs["pixel_values"][0]) for each in (model, twin))
    assert (exact.frames * rounded.frames).sum() > 0.97
    assert twin(**inputs).loss.item() == pytest.approx(model(**inputs).loss.item(), abs=0.15)
