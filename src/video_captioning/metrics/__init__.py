"""Caption metrics on the 0-100 scale. Importing this package loads nothing heavy."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..extras import missing_extra


def load(name: str, **options: Any) -> Any:
    """Load a metric as an `evaluate` module, without the network. `options` go to `evaluate.load`."""
    if find_spec("evaluate") is None:
        raise missing_extra("Loading a metric", "evaluate")
    import evaluate

    return evaluate.load(str(Path(__file__).with_name("evaluate_module.py")), name, **options)
