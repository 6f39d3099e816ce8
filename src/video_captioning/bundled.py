"""The model that ships with the package, and finding a model by name."""

import re
from pathlib import Path

HUB_ID = r"[\w-][\w.-]*/[\w.-]+"
BUNDLED_MODEL = str(Path(__file__).parent / "checkpoint")
# What recipes, the command line and its output call it.
BUNDLED_NAME = "bundled"


def locate_model(name: str) -> str:
    """A model's folder or Hub id. A path that is no folder is refused, rather than looked up on the Hub."""
    if name == BUNDLED_NAME:
        return BUNDLED_MODEL
    if not Path(name).is_dir() and (Path(name).exists() or not re.fullmatch(HUB_ID, name)):
        raise ValueError(f"The model {name} is neither a folder nor a Hub id such as owner/name.")
    return name
