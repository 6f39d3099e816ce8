"""Finds the videos in a tree of folders, and counts what it leaves out."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

VIDEO_SUFFIXES = (
    *(".3g2", ".3gp", ".3gp2", ".3gpp", ".f4v", ".ismv", ".m4v", ".mj2", ".mov", ".mp4", ".mqv", ".qt"),
    *(".360", ".insv", ".lrf", ".lrv", ".osv"),  # MP4 as action cameras name it
    *(".evo", ".m1v", ".m2p", ".m2t", ".m2ts", ".m2v", ".mpe", ".mpeg", ".mpg", ".mpv", ".mts", ".tod", ".tp"),
    *(".trp", ".ts", ".ty", ".vob", ".vro", ".amv", ".asf", ".avi", ".divx", ".dvr-ms", ".wmv", ".wtv", ".xvid"),
    *(".apng", ".avifs", ".flv", ".gif", ".mk3d", ".mkv", ".nsv", ".nut", ".nuv", ".ogm", ".ogv", ".webm"),
    *(".bik", ".cine", ".dav", ".dif", ".dv", ".flc", ".fli", ".gxf", ".ifv", ".lxf", ".mxf", ".rm", ".rmvb", ".smk"),
    *(".264", ".265", ".266", ".av1", ".avc", ".h261", ".h263", ".h264", ".h265", ".h266", ".hevc", ".ivf"),
    *(".mjpeg", ".mjpg", ".obu", ".vc1", ".vvc", ".y4m"),
)
PICTURE_SUFFIXES = (
    ".avif",
    ".bmp",
    ".heic",
    ".heif",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".jxl",
    ".png",
    ".tif",
    ".tiff",
    ".webp",
)
# Captions, subtitles and tables belong with videos, so nobody needs to be told that they were not captioned.
_COMPANION_SUFFIXES = (".csv", ".json", ".jsonl", ".srt", ".txt", ".vtt")
# Other kinds of file have these extensions too, so a file's first bytes decide.
_STARTS_AS_VIDEO: dict[str, Callable[[bytes], bool]] = {
    ".avif": lambda start: b"avis" in start[:64],
    ".dat": lambda start: start[8:12] == b"CDXA" or start.startswith(b"\0\0\1\xba"),  # a Video CD
    ".mod": lambda start: start.startswith(b"\0\0"),  # a camcorder's, and not Go's or a tracker's
    ".ogg": lambda start: b"\x80theora" in start or b"OVP80" in start,
    ".png": lambda start: b"acTL" in start.partition(b"IDAT")[0],
    ".webp": lambda start: start[12:16] == b"VP8X" and int.from_bytes(start[20:21]) & 2 > 0,
}
_START_BYTES = 4096
# Recycle bins, snapshots and thumbnails of Windows, macOS and network drives.
_SYSTEM_FOLDERS = frozenset(
    (
        *("$recycle.bin", "recycler", "system volume information", "__macosx", "network trash folder", "lost+found"),
        *("#recycle", "#snapshot", "@eadir", "@recycle", "@recently-snapshot", "@__thumb", "~snapshot"),
    )
)
_EXAMPLES_SHOWN = 3


class LeftOut:
    """What `find_videos` passed over. As text, it says how many for each reason, or is empty."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._examples: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def add(self, reason: str, example: str) -> None:
        """Count one entry. In `reason`, "{s}" marks where the plural has an s."""
        self._counts[reason] += 1
        if len(self._examples[reason]) < _EXAMPLES_SHOWN:
            self._examples[reason][example] = None

    def __str__(self) -> str:
        parts = [
            f"{count:,} {reason.format(s='s' * (count > 1))} ({', '.join(self._examples[reason])})"
            for reason, count in self._counts.most_common()
        ]
        return f"Left out {', '.join(parts)}." if parts else ""


def is_video_name(name: str) -> bool:
    """Whether a name alone says that a file is a video. macOS keeps metadata in a "._clip.mp4" beside each clip."""
    return not name.startswith(".") and name.lower().endswith((*VIDEO_SUFFIXES, ".mod"))


def find_videos(root: str | Path, left_out: LeftOut | None = None) -> Iterator[str]:
    """The videos in sorted order. Broken links and unlistable folders come too, so that reading them reports why."""
    left_out, visited, folders = left_out or LeftOut(), set(), [Path(root)]
    while folders:
        folder, subfolders = folders.pop(), []
        if (real_folder := os.path.realpath(folder)) in visited:  # a link back into the tree
            continue
        visited.add(real_folder)
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            yield str(folder)
            continue
        prefix = str(folder / "_")[:-1]  # a Path for each file would be most of the time that a large tree takes
        for entry in entries:
            if not _is_folder(entry):
                if _is_video(entry, left_out):
                    yield prefix + entry.name
            elif entry.name.startswith(".") or entry.name.lower() in _SYSTEM_FOLDERS:
                left_out.add("hidden or system folder{s}", entry.name)
            else:
                subfolders.append(folder / entry.name)
        folders += reversed(subfolders)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that cannot be followed
        return False


def _is_video(entry: os.DirEntry[str], left_out: LeftOut) -> bool:
    suffix = os.path.splitext(entry.name)[1].lower()  # noqa: PTH122
    if entry.name.startswith("."):
        if suffix in VIDEO_SUFFIXES:
            left_out.add("hidden file{s}", entry.name)
        return False
    try:
        if not entry.is_file() and entry.stat():  # opening a pipe would wait for a writer for ever
            left_out.add("pipe{s} or device{s}", entry.name)
            return False
        if suffix in _STARTS_AS_VIDEO:
            with Path(entry).open("rb") as file:
                if _STARTS_AS_VIDEO[suffix](file.read(_START_BYTES)):
                    return True
    except OSError:
        if is_video_name(entry.name):
            return True
    if suffix in PICTURE_SUFFIXES:
        left_out.add("still image{s}", suffix)
    elif suffix not in VIDEO_SUFFIXES and suffix not in _COMPANION_SUFFIXES:
        left_out.add("file{s} with no video extension", suffix or entry.name)
    return suffix in VIDEO_SUFFIXES
