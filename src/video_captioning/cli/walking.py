"""Finding the videos under the paths that a user names."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

VIDEO_SUFFIXES = (
    *(".3g2", ".3gp", ".asf", ".avi", ".f4v", ".flv", ".gif", ".h264", ".h265", ".hevc", ".m2ts", ".m2v", ".m4v"),
    *(".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".qt", ".ts", ".vob", ".webm", ".wmv"),
)


def is_video_name(name: str) -> bool:
    """Hidden files are left out: macOS keeps metadata in a "._clip.mp4" beside each clip."""
    return not name.startswith(".") and Path(name).suffix.lower() in VIDEO_SUFFIXES


def find_videos(paths: Iterable[str]) -> list[str]:
    """Each folder's videos in sorted order, and anything else as it was given, once each."""
    found: dict[str, None] = {}
    for path in paths:
        videos = list(_walk(path)) if os.path.isdir(path) else [path]  # noqa: PTH112 (Path("") is a folder)
        if not videos:
            raise ValueError(f"{path} holds no video files. To caption still images, name them.")
        found.update(dict.fromkeys(videos))
    return list(found)


def _walk(root: str) -> Iterator[str]:
    visited = set()
    for folder, subfolders, names in os.walk(root, onerror=_raise, followlinks=True):
        real_folder = Path(folder).resolve()
        if real_folder in visited:  # a link back into the tree
            subfolders.clear()
            continue
        visited.add(real_folder)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (str(Path(folder, name)) for name in sorted(names) if is_video_name(name))


def _raise(error: OSError) -> None:
    raise error
