"""The files of a Space that runs the demo."""

import shutil
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from huggingface_hub import SpaceCard, SpaceCardData

from ..bundled import BUNDLED_MODEL
from ..extras import missing_extra, requirements
from ..text.lexicon import PACKAGED_LEXICON
from .cards import CARD_NAME
from .model_repository import add_code_licence

PACKAGE = Path(__file__).parents[1]
APP = '''\
"""The demo's page, with the model that is bundled in the package."""

from transformers import pipeline

from video_captioning.demo.server import serve

serve(pipeline("video-captioning"))
'''
ABOUT = """\
# video-captioning

Upload a video to get a description of what is seen in it. \
The [model card](video_captioning/checkpoint/README.md) has the model's limits and the terms of its training data.
"""


def write_space(model_folder: Path, folder: Path) -> None:
    """Write a Space that needs nothing but its own requirements.txt.

    The package is not on PyPI, so its source lies beside app.py. The model takes the bundled one's place in that
    copy, so the Space needs no token even when the model's repository is private.
    """
    try:
        gradio_version = version("gradio")
    except PackageNotFoundError:
        raise missing_extra("Publishing a Space", "demo") from None
    package = folder / PACKAGE.name
    shutil.copytree(model_folder, package / Path(BUNDLED_MODEL).name)
    shutil.copytree(PACKAGE / "demo", package / "demo", ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for path in (*PACKAGE.rglob("*.py"), PACKAGED_LEXICON):
        copy = package / path.relative_to(PACKAGE)
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(path, copy)
    add_code_licence(folder)

    (folder / "app.py").write_text(APP, encoding="utf-8")
    lines = [*requirements(), *requirements("demo")]
    (folder / "requirements.txt").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    data = SpaceCardData(
        title="Video captioning", sdk="gradio", sdk_version=gradio_version, python_version="3.15", app_file="app.py"
    )
    SpaceCard(f"---\n{data.to_yaml()}\n---\n\n{ABOUT}").save(folder / CARD_NAME)
