import datasets
import pytest
import torch
from hypothesis import settings
from tiny import make_recipe, save_backbones, write_videofolder
from transformers import pipeline

from video_captioning.training.run import train

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
torch.set_num_threads(1)  # tiny models only lose time to threads


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    return save_backbones(tmp_path_factory.mktemp("backbones"))


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    return write_videofolder(tmp_path_factory.mktemp("data") / "clips")


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory, backbones, clips):
    """A tiny model trained to name the colour of a clip."""
    return str(train(make_recipe(tmp_path_factory.mktemp("training"), clips, backbones, steps=120)))


@pytest.fixture(scope="session")
def captioner(checkpoint):
    return pipeline("video-captioning", model=checkpoint, device="cpu")
