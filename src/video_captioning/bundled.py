"""Where the model that ships with the package lives."""

from pathlib import Path

BUNDLED_MODEL = str(Path(__file__).parent / "checkpoint")
