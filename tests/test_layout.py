"""The package's tree: each place imports only from those before it in docs/architecture.md."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import video_captioning

PACKAGE = Path(video_captioning.__file__).parent
ORDER = [
    *("bundled", "extras", "limits", "progress", "tokens", "configuration_video_captioning"),
    *("text", "reader", "model", "processing_video_captioning", "modeling_video_captioning", "fast", "speech"),
    *("generation", "events", "grounding", "backends", "pipeline_video_captioning", "search", "annotations", "jobs"),
    *("metrics", "publishing", "training", "demo", "cli", "startup", "__init__", "__main__"),
]
MODULES = sorted(path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py"))


def place_of(module):
    return module.split("/")[0].removesuffix(".py")


def imports_of(module):
    """Absolute names, including those imported inside functions."""
    package = ".".join(["video_captioning", *module.split("/")[:-1]])
    for node in ast.walk(ast.parse((PACKAGE / module).read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{source}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("place", ORDER)
def test_a_place_imports_only_from_those_before_it(place):
    modules, allowed = [module for module in MODULES if place_of(module) == place], ORDER[: ORDER.index(place) + 1]
    assert modules
    for module in modules:
        own = {name.split(".")[1] for name in imports_of(module) if name.startswith("video_captioning.")}
        assert own <= set(allowed), module


def test_every_module_has_a_place_and_few_lie_in_the_root():
    assert set(map(place_of, MODULES)) == set(ORDER)
    assert len(list(PACKAGE.glob("*.py"))) <= 14


def test_text_and_the_reader_need_no_torch():
    for module in MODULES:
        if place_of(module) in ("text", "reader"):
            assert "torch" not in {name.split(".")[0] for name in imports_of(module)}, module
