"""The package's modules as one flat folder, which is the only layout that transformers loads from the Hub."""

import re
from collections.abc import Iterable
from importlib.util import find_spec, resolve_name
from pathlib import Path

_RELATIVE_IMPORT = re.compile(r"^( *)from (\.[\w.]*) import ", re.MULTILINE)


def flat_name(module: str) -> str:
    """The name that a module has in a repository: `video_captioning.text.words` becomes `text_words`."""
    return "_".join(module.split(".")[1:])


def flat_modules(entry_points: Iterable[str]) -> dict[str, str]:
    """The source of these modules and of all that they import, by file name, with their imports made flat."""
    sources: dict[str, str] = {}
    pending = list(entry_points)
    while pending:
        module = pending.pop()
        if (file_name := f"{flat_name(module)}.py") not in sources:
            sources[file_name], imported = _flatten(module)
            pending += imported
    return sources


def _flatten(module: str) -> tuple[str, list[str]]:
    """A module's flat source, and the package's modules that it imports."""
    spec, imported = find_spec(module), []
    assert spec and spec.origin

    def flat_import(statement: re.Match[str]) -> str:
        imported.append(resolve_name(statement[2], spec.parent))
        return f"{statement[1]}from .{flat_name(imported[-1])} import "

    return _RELATIVE_IMPORT.sub(flat_import, Path(spec.origin).read_text(encoding="utf-8")), imported
