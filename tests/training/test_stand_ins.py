"""Sentences stand in for frames by a map that is fitted to captioned pictures."""

import numpy as np
import pytest
import torch
from tiny import CAPTIONS, make_recipe, same_weights
from torch.nn.functional import normalize

from video_captioning.training.run import train
from video_captioning.training.stand_ins import FittedStandIns


def test_a_stand_in_keeps_what_pictures_show_and_loses_the_rest():
    generator = torch.Generator().manual_seed(0)
    sentences, clutter = normalize(torch.randn(2, 50_000, 8, generator=generator), dim=-1)
    is_visible = torch.arange(8) < 4
    stand_ins = FittedStandIns(sentences, sentences.where(is_visible, clutter))
    rng, sentence = np.random.default_rng(0), normalize(torch.ones(1, 8), dim=-1)
    frames = torch.cat([stand_ins(sentence, rng) for _ in range(500)])
    assert torch.allclose(frames.norm(dim=1), torch.ones(500))
    assert frames[:, is_visible].min() > 0.2
    assert frames[:, ~is_visible].mean(dim=0).abs().max() < 0.1 < frames[:, ~is_visible].std(dim=0).min()


def _text_recipe(folder, checkpoint, sources, fitted):
    folder.mkdir(exist_ok=True)
    (folder / "sentences.txt").write_text("\n".join(CAPTIONS.values()))
    sources = {"text": {"path": str(folder / "sentences.txt")}, **sources}
    stage = {"shares": {"text": 1}, "sampling": {"fitted_stand_ins": fitted}}
    return make_recipe(folder, None, stage=stage, init_from=checkpoint, sources=sources)


def test_fitted_stand_ins_reach_the_weights(tmp_path, checkpoint, clips):
    sources = {"clips": {"path": str(clips)}}
    assert not same_weights(
        *(train(_text_recipe(tmp_path / str(on), checkpoint, sources, on)) for on in (True, False))
    )


def test_fitted_stand_ins_need_pictures(tmp_path, checkpoint):
    with pytest.raises(ValueError, match="needs a source of captioned clips or pictures"):
        train(_text_recipe(tmp_path, checkpoint, {}, True))
