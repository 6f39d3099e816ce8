"""Finding where a killed run stopped, and making sure that it is the same run."""

import json
from pathlib import Path
from typing import Any

from transformers.trainer import TRAINER_STATE_NAME

from .recipe import Stage

RECORD_NAME = "stage.json"


def last_checkpoint(folder: Path) -> Path | None:
    """The newest whole checkpoint. The Trainer writes its state last, so a kill leaves that file missing or cut."""
    steps = {}
    for state in folder.glob(f"checkpoint-*/{TRAINER_STATE_NAME}"):
        try:
            steps[json.loads(state.read_bytes())["global_step"]] = state.parent
        except json.JSONDecodeError:
            continue
    return steps[max(steps)] if steps else None


def claim_folder(folder: Path, record: dict[str, Any]) -> None:
    """Note what a stage's folder is trained from, and refuse to continue from checkpoints of anything else."""
    path = folder / RECORD_NAME
    if last_checkpoint(folder) is None:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(record, indent=2), encoding="utf-8")
        return
    earlier = _parsed(json.loads(path.read_bytes())) if path.exists() else {}
    if changed := [key for key, value in _parsed(record).items() if earlier.get(key) != value]:
        raise ValueError(
            f"{folder} holds checkpoints of a run with other {', '.join(changed)}. "
            "Choose another output_dir, or delete that folder to train the stage again."
        )


def _parsed(record: dict[str, Any]) -> dict[str, Any]:
    """The record with its stages as values, in which a setting that is left out equals its default."""
    stages = [(Stage.model_validate(settings), steps) for settings, steps in record.get("earlier stages", [])]
    return record | {"settings": Stage.model_validate(record["settings"]), "earlier stages": stages}
