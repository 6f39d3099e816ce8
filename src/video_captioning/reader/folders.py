"""Finding the videos in a tree of folders, and the text files beside them."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

VIDEO_SUFFIXES = (
    *(".3g2", ".3gp", ".asf", ".avi", ".f4v", ".flv", ".gif", ".h264", ".h265", ".hevc", ".m2ts", ".m2v", ".m4v"),
    *(".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".qt", ".ts", ".vob", ".webm", ".wmv"),
)
# yt-dlp puts the language before the extension.
SUBTITLE_SUFFIXES = (".srt", ".vtt", ".SRT", ".VTT", ".en.srt", ".en.vtt")


def is_video_name(name: str) -> bool:
    """Hidden files are left out: macOS keeps metadata in a "._clip.mp4" beside each clip."""
    return not name.startswith(".") and name.lower().endswith(VIDEO_SUFFIXES)


def find_videos(root: str | Path) -> Iterator[str]:
    """The videos in sorted order. A folder that cannot be listed comes too, so that reading it reports why."""
    visited, unlisted = set(), list[OSError]()
    for folder, subfolders, names in os.walk(root, onerror=unlisted.append, followlinks=True):
        real_folder = Path(folder).resolve()
        if real_folder in visited:  # a link back into the tree
            subfolders.clear()
            continue
        visited.add(real_folder)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        prefix = str(Path(folder, "_"))[:-1]  # a Path for each file would be most of the time that a large tree takes
        yield from (prefix + name for name in sorted(names) if is_video_name(name))
    yield from (error.filename for error in unlisted)


def subtitles_beside(video: str | Path) -> Path | None:
    """The subtitles that a player would load with a video."""
    path = Path(video)
    names = (f"{base}{suffix}" for base in (path.name, path.stem) for suffix in SUBTITLE_SUFFIXES)
    return next((path.parent / name for name in names if os.path.isfile(path.parent / name)), None)  # noqa: PTH113


class SidecarNames:
    """Gives a video's sidecar: a.txt, or a.mp4.txt if another file could claim a.txt. Lists each folder once."""

    def __init__(self, suffix: str = ".txt") -> None:
        self.suffix = suffix
        self._stems: dict[Path, Counter[str]] = {}

    def __call__(self, video: str) -> Path:
        path = Path(video)
        if path.parent not in self._stems:
            videos = (other for other in path.parent.iterdir() if is_video_name(other.name))
            self._stems[path.parent] = Counter(other.stem.casefold() for other in videos)
        # a.chapters.txt could also be the caption of a.chapters.mp4.
        claimed = {path.stem.casefold(), Path(path.stem + self.suffix).stem.casefold()}
        is_still = not is_video_name(path.name)
        is_shared = is_still or is_video_name(path.stem) or sum(self._stems[path.parent][stem] for stem in claimed) > 1
        return path.with_name(f"{path.name if is_shared else path.stem}{self.suffix}")
