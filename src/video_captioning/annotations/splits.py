"""Finds each video's split, and chooses the videos of one."""

import re
from collections.abc import Mapping
from pathlib import Path

from ..reader.folders import find_videos
from ..text.files import TextFileError, read_text
from .files import without_video_suffix

SPELLINGS = {
    "train": ("train", "training"),
    "validation": ("validation", "validate", "valid", "val", "dev"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_SPLIT_OF_SPELLING = {spelling: split for split, spellings in SPELLINGS.items() for spelling in spellings}
_SPLIT_LIST = re.compile(r"(train|val|dev|test)_(?:id|list)\.txt")
_SPLIT_FOLDER = re.compile(rf"(?:data/)?({'|'.join(_SPLIT_OF_SPELLING)})/", re.IGNORECASE)


def ids_in_split(path: Path, splits: Mapping[str, str | None], split: str | None, lenient: bool = False) -> list[str]:
    """The ids in one split, under any usual name for it, or in "all". A file with no splits is all "train".

    Args:
        splits: Each id's split, if it has one.
        split: May be left out unless there are several, so that training and test videos never mix by accident.
        lenient: A file with no splits is whichever split is asked for, as when a recipe validates on `val_1.json`.
    """
    present = sorted({name for name in splits.values() if name})
    is_whole = not present and (lenient or _usual_name(split) == "train")
    if split == "all" or (split is None and len(present) <= 1) or is_whole:
        return list(splits)
    chosen = [video_id for video_id, name in splits.items() if name and _usual_name(name) == _usual_name(split)]
    if not chosen:
        problem = "choose a split" if split is None else f"no video is in the split {split!r}"
        raise TextFileError(path, f"{problem}; the choices are {', '.join([*present, 'all'])}")
    return chosen


def listed_splits(folder: Path) -> dict[str, str]:
    """Each video's split, from lists of ids such as ViTT's `dev_id.txt` or MSVD's `test_list.txt`."""
    lists = {
        path: match[1] for path in sorted(folder.iterdir()) if (match := _SPLIT_LIST.fullmatch(path.name.lower()))
    }
    return {without_video_suffix(name): split for path, split in lists.items() for name in read_text(path).split()}


def split_of_name(name: str) -> str | None:
    """The split that a relative name such as "test/a.mp4" or "data/test/a.mp4" lies in."""
    match = _SPLIT_FOLDER.match(name)
    return match[1] if match else None


def split_folders(folder: Path) -> dict[str, str]:
    """The split of each subfolder such as "train/". There are none if a video lies elsewhere, as in "boat/"."""
    children = sorted(child for pattern in ("*", "data/*") for child in folder.glob(pattern) if child.is_dir())
    names = (f"{child.relative_to(folder).as_posix()}/" for child in children)
    found = {name: split for name in names if (split := split_of_name(name))}
    videos = (Path(video).relative_to(folder).as_posix() for video in find_videos(folder))
    return found if found and all(map(split_of_name, videos)) else {}


def _usual_name(spelling: str | None) -> str:
    name = str(spelling).strip().lower()
    return _SPLIT_OF_SPELLING.get(name, name)
