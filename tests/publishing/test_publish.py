import ast
import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path
from unittest.mock import patch

import pytest
from hub import TOKEN, Repo, serving_hub
from huggingface_hub import ModelCard, SpaceCard
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from tiny import CAPTIONS
from transformers import pipeline
from transformers.dynamic_module_utils import get_imports

from video_captioning.cli.main import main
from video_captioning.extras import requirements
from video_captioning.publishing.model_repository import remote_modules

ROOT = Path(__file__).parents[2]
# One process for all that must work without the installed package, because importing torch takes seconds.
WITHOUT_THE_PACKAGE = """
import json, sys
sys.modules["video_captioning"] = None
from transformers import pipeline

clip, options, token = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]
loading = {"trust_remote_code": True, "device": "cpu", "token": token, "model_kwargs": {"cache_dir": "cache"}}
results = []
for model in ("me/merged", "me/thin", "saved"):
    captioner = pipeline("video-captioning", model=model, **loading)
    results.append(captioner(clip, **options))
    if model == "me/thin":
        captioner.save_pretrained("saved")
json.dump(results, open("results.json", "w"))
"""


@pytest.fixture(scope="module")
def hub(tmp_path_factory, backbones):
    with serving_hub(tmp_path_factory.mktemp("cache")) as server, patch.dict(os.environ, HF_TOKEN=TOKEN):
        server.add_folder("tiny/vision", backbones["vision_backbone"])
        server.add_folder("tiny/text", backbones["text_backbone"])
        yield server


@pytest.fixture(scope="module")
def thin(checkpoint, tmp_path_factory):
    """The tiny model with its backbones on the Hub, among files that must stay at home."""
    folder = Path(shutil.copytree(checkpoint, tmp_path_factory.mktemp("thin") / "model"))
    config = json.loads((folder / "config.json").read_text())
    config |= {"vision_backbone": "tiny/vision", "text_backbone": "tiny/text"}
    (folder / "config.json").write_text(json.dumps(config))
    for stray in ("optimizer.pt", "training_heads.safetensors", ".env", "notes.json"):
        (folder / stray).write_text("private")
    return str(folder)


@pytest.fixture(scope="module")
def published(hub, thin, checkpoint):
    assert main(["publish", "me/thin", "--model", thin, "--space", "me/demo"]) == 0
    assert main(["publish", "me/merged", "--model", checkpoint, "--merged", "--public"]) == 0
    return {repo_id: repo for (_, repo_id), repo in hub.repos.items() if repo_id.startswith("me/")}


@pytest.fixture(scope="module")
def dry_run(hub, thin, tmp_path_factory):
    folder, before = tmp_path_factory.mktemp("dry"), repr(hub.repos)
    assert main(["publish", "me/thin", "--model", thin, "--space", "me/demo", "--dry-run", str(folder)]) == 0
    assert repr(hub.repos) == before
    return folder


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_repositories_are_private_unless_told_otherwise(published):
    assert {name: repo.private for name, repo in published.items()} == {
        "me/thin": True,
        "me/demo": True,
        "me/merged": False,
    }


def test_a_dry_run_writes_what_an_upload_sends(published, dry_run):
    assert files_in(dry_run / "model") == published["me/thin"].files
    assert files_in(dry_run / "space") == published["me/demo"].files


def test_no_stray_file_or_local_path_is_sent(published, tmp_path_factory):
    expected = {
        "README.md",
        "CODE_LICENSE",
        "model.safetensors",
        "tokenizer.json",
        "lexicon.json",
        *remote_modules(),
    }
    expected |= {f"{kind}config.json" for kind in ("", "generation_", "processor_", "tokenizer_")}
    assert set(published["me/thin"].files) == set(published["me/merged"].files) == expected
    for repo in published.values():
        for name, content in repo.files.items():
            for private in (str(tmp_path_factory.getbasetemp()), f"{ROOT}/", TOKEN):
                assert private.encode() not in content, name


@pytest.mark.parametrize("model", ["me/thin", "me/merged"])
def test_a_published_model_loads_with_the_package(published, clips, tmp_path, model):
    captioner = pipeline("video-captioning", model=model, device="cpu")
    assert captioner(clips / "blue.mp4")[0]["generated_text"] == CAPTIONS["blue"]
    captioner.save_pretrained(tmp_path)
    assert not {"auto_map", "custom_pipelines"} & json.loads((tmp_path / "config.json").read_text()).keys()


def test_a_published_model_does_the_same_without_the_package(hub, published, clips, tmp_path):
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "GRADIO_"))}
    variables |= {"OMP_NUM_THREADS": "1", "HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "home")}
    options = {"return_timestamps": True, "return_boxes": True, "return_triplet": True}  # these read the lexicon
    arguments = [clips / "green.mp4", json.dumps(options), TOKEN]
    subprocess.run([sys.executable, "-c", WITHOUT_THE_PACKAGE, *arguments], cwd=tmp_path, env=variables, check=True)
    merged, thin, saved = json.loads((tmp_path / "results.json").read_text())
    installed = pipeline("video-captioning", model="me/thin", device="cpu")(clips / "green.mp4", **options)
    assert thin == saved == json.loads(json.dumps(installed))
    assert merged[0]["generated_text"] == thin[0]["generated_text"] == CAPTIONS["green"]
    assert merged[0].keys() == thin[0].keys() >= {"chunks", "regions", "triplet"}
    assert not list((tmp_path / "home" / "hub").rglob("lexicon.json"))


def test_the_space_names_all_that_it_needs(published, dry_run):
    space = dry_run / "space"
    metadata = SpaceCard.load(space / "README.md").data
    assert published["me/demo"].sdk == metadata.sdk == "gradio"
    assert (space / metadata.app_file).read_text() == (ROOT / "spaces" / "app.py").read_text()
    assert (space / "requirements.txt").read_text().split() == [*requirements(), *requirements("demo")]


def test_the_card_shows_how_to_load_its_own_repository(published, tmp_path):
    assert main(["publish", "me/copy", "--model", "me/thin", "--dry-run", str(tmp_path)]) == 0
    card = ModelCard.load(tmp_path / "model" / "README.md")
    assert card.data.pipeline_tag == "video-text-to-text"
    assert card.text.count('model="me/copy"') == 2
    assert "me/thin" not in card.text
    assert "## Training data and terms" in card.text


def test_a_repository_that_is_already_public_is_refused_without_the_flag(hub, thin, capsys):
    hub.repos["space", "you/open"] = Repo(private=False)
    assert main(["publish", "you/new", "--model", thin, "--space", "you/open"]) == 1
    assert "is public. Pass --public" in capsys.readouterr().err
    assert ("model", "you/new") not in hub.repos
    assert not hub.repos["space", "you/open"].files


def test_a_space_without_a_paid_plan_is_refused_before_any_upload(hub, thin, capsys, monkeypatch):
    monkeypatch.setattr(hub, "has_paid_plan", False)
    assert main(["publish", "free/model", "--model", thin, "--space", "free/demo"]) == 1
    assert "a Gradio Space needs a paid plan" in capsys.readouterr().err
    assert not [repo_id for _, repo_id in hub.repos if repo_id.startswith("free/")]


def test_mistakes_are_explained_before_anything_is_sent(hub, checkpoint, backbones, dry_run, tmp_path, capsys):
    (tmp_path / "card.md").write_text("---\nlicense: [\n---\n")
    for arguments, message in (
        (["--model", checkpoint], "Pass --merged"),
        (["--model", backbones["text_backbone"]], "is a gpt2 model"),
        (["--card", str(tmp_path / "card.md")], "card.md is not a model card"),
        (["--dry-run", str(dry_run)], "exists already"),
    ):
        assert main(["publish", "you/other", *arguments]) == 1
        assert message in capsys.readouterr().err
    assert ("model", "you/other") not in hub.repos


def test_the_published_code_is_flat_as_remote_code_must_be():
    modules = remote_modules()
    for name, source in modules.items():
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.level:
                assert node.level == 1, f"{name}, line {node.lineno}"
                assert f"{node.module}.py" in modules, f"{name}, line {node.lineno}"


def test_remote_code_needs_no_extra(dry_run):
    """transformers refuses to load a file unless each of its imports outside a `try` is installed."""
    names = {canonicalize_name(Requirement(line).name) for line in requirements()}
    base = {module for module, found in packages_distributions().items() if names & set(map(canonicalize_name, found))}
    for path in (dry_run / "model").glob("*.py"):
        assert set(get_imports(path)) <= base | sys.stdlib_module_names, path.name
