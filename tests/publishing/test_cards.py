import runpy
from pathlib import Path

import pytest
from huggingface_hub import ModelCard
from tiny import make_recipe

from video_captioning import BUNDLED_MODEL, VideoCaptioningConfig
from video_captioning.extras import missing_extra
from video_captioning.publishing.cards import TERMS_HEADING, read_card, section
from video_captioning.training.card import write_card
from video_captioning.training.groups import Group

ROOT = Path(__file__).parents[2]
BUNDLED_CARD = ROOT / "model_cards" / "bundled.md"
GROUPS = [Group(["a dog", "a puppy"], video_key=b"dog"), Group(["a cat"], video_key=b"cat")]
HISTORY = [
    {"step": 25, "loss": 3.5},
    {"step": 50, "loss": 2.25},
    {"step": 50, "eval_cider_detailed": 41.5, "eval_runtime": 7.125},
]


def card_of_run(folder, source, **settings):
    folder.mkdir()
    recipe = make_recipe(folder, source, **settings)
    config = VideoCaptioningConfig.from_pretrained(BUNDLED_MODEL)
    write_card(folder, recipe, config, {"clips": GROUPS}, {"captions": HISTORY})
    return ModelCard.load(folder / "README.md")


def test_the_bundled_card_ships_with_the_weights_and_suits_the_hub():
    assert (Path(BUNDLED_MODEL) / "README.md").read_text("utf-8") == BUNDLED_CARD.read_text("utf-8"), (
        "cp model_cards/bundled.md src/video_captioning/checkpoint/README.md"
    )
    card, config = read_card(BUNDLED_CARD), VideoCaptioningConfig.from_pretrained(BUNDLED_MODEL)
    assert card.data.base_model == [config.vision_backbone, config.text_backbone]
    assert (card.data.pipeline_tag, card.data.license) == ("video-text-to-text", "other")
    assert card.data.license_name
    assert "](../" not in card.text  # such a link leads nowhere on the Hub


def test_training_writes_a_card_from_its_own_run(checkpoint, tmp_path_factory):
    card = ModelCard.load(Path(checkpoint) / "README.md")
    assert "| captions | train_loss | 120 |" in card.text
    assert "| clips | local files | 3 | 3 |" in card.text
    assert "max_steps: 120" in card.text
    assert str(tmp_path_factory.getbasetemp()) not in str(card)


def test_a_card_has_the_last_figures_and_the_hub_names(tmp_path):
    card = card_of_run(tmp_path / "run", "someone/pets", validation={"path": "someone/pets", "split": "test"})
    assert "| captions | loss | 50 | 2.25 |\n| captions | eval_cider_detailed | 50 | 41.5 |\n\n" in card.text
    assert "| clips | someone/pets | 2 | 3 |" in card.text
    assert card.data.datasets == ["someone/pets"]
    assert card.data.base_model == ["google/siglip2-base-patch16-224", "distilbert/distilgpt2"]
    assert card.data.license is None


def test_a_card_holds_no_path_or_secret(tmp_path):
    (tmp_path / "patients" / "smith").mkdir(parents=True)
    stage = {"trainer": {"hub_token": "hf_secret", "run_name": "smith"}, "objective": {"teacher": "/home/smith/gpt"}}
    card = str(card_of_run(tmp_path / "run", "patients/smith", data_dir=tmp_path, stage=stage))
    assert not any(private in card for private in ("smith", "hf_secret", str(tmp_path)))
    assert "learning_rate: 0.01" in card


def test_the_bundled_terms_pass_to_every_later_model(tmp_path):
    card_of_run(tmp_path / "child", "someone/pets", init_from="bundled")
    card = card_of_run(tmp_path / "grandchild", "someone/farm", init_from=str(tmp_path / "child"))
    bundled = read_card(BUNDLED_CARD)
    assert all(line in section(card, TERMS_HEADING) for line in section(bundled, TERMS_HEADING).splitlines())
    assert "MSR-VTT" in card.text
    assert card.data.license_name == bundled.data.license_name
    assert card.data.datasets == ["someone/farm", "someone/pets"]


def test_a_card_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "card.md").write_text(BUNDLED_CARD.read_text("utf-8"), encoding="utf-8-sig", newline="\r\n")
    assert str(read_card(tmp_path / "card.md")) == str(read_card(BUNDLED_CARD))


def test_a_missing_extra_names_its_requirements():
    assert 'pip install ".[demo]" in a clone, or anywhere: pip install "gradio' in str(missing_extra("It", "demo"))


@pytest.fixture(scope="module")
def bias():
    return runpy.run_path(ROOT / "benchmarks" / "bias.py")


def test_bias_counts_only_clips_on_which_people_agree(bias):
    women, men = ["a woman cooks"] * 4 + ["a cook"], ["a man's dog"] * 4 + ["a girl's dog"]
    references = {
        "a": women,
        "b": women,
        "c": women,
        "d": men,
        "split": women + men,
        "few": ["a man", "a car", "a car"],
    }
    predictions = dict.fromkeys(references, "A man cooks.") | {"b": "A human cooks.", "c": "She feeds a boy."}
    assert bias["count_outcomes"](predictions, references) == {
        "female": {"opposite": 1, "neither": 1, "both": 1},
        "male": {"same": 1},
    }


def test_bias_intervals_are_wilsons(bias):
    assert bias["with_interval"](0, 10) == "0.0% [0.0, 27.8]"
    assert bias["with_interval"](50, 100) == "50.0% [40.4, 59.6]"
