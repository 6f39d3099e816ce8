"""The manual: its examples run with the bundled model, and its links lead somewhere.

Every `python`, `bash` and `console` block runs, from the top of its page, in a new folder that holds the files of the
`workspace` fixture. An example that cannot run here says why in a comment that starts with "needs", "takes" or
"serves". On a shell line, that skips the line. As a block's first line, it skips the block.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from media import write_video
from sounds import silence, speak

from video_captioning.cli.main import COMMANDS, main
from video_captioning.demo.page import EXAMPLES
from video_captioning.reader import read_video

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ALL_PAGES = [*MANUAL, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("model_cards/*.md")), ROOT / "spaces" / "README.md"]
EXCUSE = re.compile(r"(^|\s)# (needs|takes|serves)\b", re.IGNORECASE)
INSTALLERS = ("pip", "make", "apt")  # .ci/run and .ci/check_install.py cover these
NEVER_RUN = re.compile(r"video-captioning (demo|publish(?!.*--dry-run))")  # it would hang, or really upload
SHELL_SYNTAX = re.compile(r"[|&;<>*$`]")
SPOKEN = "Today we are looking at a very curious cat."
SCENES = {"cat": "A cat looks at the camera.", "coffee": "A cup of coffee on a table.", "rocket": "A rocket at night."}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def tokens_of(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def examples_of(page):
    """The language, code and line number of each Python block and shell line, and whether it is to be run."""
    for block in (token for token in tokens_of(page) if token.type == "fence"):
        language, number = block.info.strip(), block.map[0] + 1
        excused = bool(EXCUSE.match(block.content))
        if language == "python":
            yield language, block.content, number, not excused
        elif language in ("bash", "sh", "shell", "console"):
            prompt = "$ " if language == "console" else ""
            for line in block.content.replace("\\\n", " ").splitlines():
                if line.startswith(prompt) and (words := shlex.split(line := line[len(prompt) :], comments=True)):
                    yield "shell", line, number, not (excused or EXCUSE.search(line) or words[0] in INSTALLERS)


def own_arguments(line):
    """The arguments of a line that only calls our command. It runs in this process, which has imported torch."""
    program, *arguments = shlex.split(line, comments=True)
    return arguments if program == "video-captioning" and not SHELL_SYNTAX.search(" ".join(arguments)) else None


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workspace")
    for name in ("examples", "benchmarks", "training_scripts"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copyfile(ROOT / "examples" / "sample.mp4", folder / "clip.mp4")
    long = read_video(shutil.copyfile(EXAMPLES / "cat-coffee-rocket.mp4", folder / "long.mp4"), 12)

    sound = speak(SPOKEN) if shutil.which("espeak-ng") else silence(3)
    write_video(folder / "talk.mp4", long.frames[:4], fps=1, sound={0: sound})
    (folder / "talk.srt").write_text(f"1\n00:00:00,000 --> 00:00:03,000\n{SPOKEN}\n")

    (folder / "clips").mkdir()
    for index, name in enumerate(SCENES):
        write_video(folder / "clips" / f"{name}.mp4", long.frames[4 * index :][:2], fps=1)
    rows = [json.dumps({"file_name": f"{name}.mp4", "caption": caption}) for name, caption in SCENES.items()]
    (shutil.copytree(folder / "clips", folder / "my_clips") / "metadata.jsonl").write_text("\n".join(rows))
    return folder


@pytest.mark.real_weights
@pytest.mark.parametrize("page", MANUAL, ids=name_of)
def test_the_examples_run(page, workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "work"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))  # where a training script keeps its features
    namespace = {"__name__": "__main__"}
    for language, code, number, runs in examples_of(page):
        if language == "python":
            compiled = compile("\n" * number + code, page, "exec")  # so that a traceback shows the page's own line
            if runs:
                exec(compiled, namespace)
        elif runs:
            assert not NEVER_RUN.search(code), f"{name_of(page)}, line {number}: say in a comment why this is not run"
            arguments = own_arguments(code)
            status = (
                main(arguments) if arguments else subprocess.run(["bash", "-o", "pipefail", "-c", code]).returncode
            )
            assert status == 0, f"{name_of(page)}, line {number}: {code}"


@pytest.mark.parametrize("page", ALL_PAGES, ids=name_of)
def test_commands_that_are_not_run_still_parse(page, monkeypatch):
    for module, _ in COMMANDS.values():
        monkeypatch.setattr(module, "run", lambda args: 0)
    for language, code, _, runs in examples_of(page):
        if language == "shell" and not runs and (arguments := own_arguments(code)):
            assert main(arguments) == 0


def test_only_an_excuse_keeps_an_example_from_running(tmp_path):
    (tmp_path / "page.md").write_text(
        "```bash\npip install .\none \\\n  more  # prints a lot\ntwo  # needs a GPU\n```\n"
        "```console\n$ three\nits output\n```\n```python\n# Takes an hour\nfour\n```\n```python\nfive\n```\n"
    )
    assert [code.split()[0] for _, code, _, runs in examples_of(tmp_path / "page.md") if runs] == [
        "one",
        "three",
        "five",
    ]


def anchors_of(page):
    """As GitHub makes them from headings."""
    tokens = tokens_of(page)
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", ALL_PAGES, ids=name_of)
def test_links_resolve(page):
    inline = [child for token in tokens_of(page) for child in token.children or ()]
    for address in (token.attrs.get("href") or token.attrs.get("src") for token in inline):
        if address and not (link := urlsplit(address)).scheme:
            target = page.parent / unquote(link.path) if link.path else page
            assert target.exists(), address
            assert not link.fragment or link.fragment in anchors_of(target), address
