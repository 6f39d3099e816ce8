"""Caption metrics on the 0-100 scale. Importing this package loads nothing heavy."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any


def load(name: str, **options: Any) -> Any:
    """Load a metric as an `evaluate` module, without the network. `options` go to `evaluate.load`."""
    if find_spec("evaluate") is None:
        raise ImportError('Loading a metric needs the evaluate extra: run pip install ".[evaluate]" in a clone.')
    import evaluate

    return evaluate.load(str(Path(__file__).with_name("evaluate_module.py")), name, **options)
