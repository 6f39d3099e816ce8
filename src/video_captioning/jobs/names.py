"""How rows name videos, and which file a row's name stands for."""

import hashlib
import os
import re
from functools import cache
from pathlib import Path

from ..annotations.captions import METADATA_NAMES
from ..reader.sources import describe, is_url

_UNWRITABLE_CHARACTER = re.compile("[\r\n\ud800-\udfff]")
# What Amazon's and Google's signed URLs add. It changes with each signing, and does not choose the video.
_SIGNATURE = re.compile(r"(x-amz-[\w-]+|x-goog-[\w-]+|\w*access\w*id|expires|key-pair-id|policy|signature)=", re.I)


def listed_name(video: str) -> str:
    """A video's name without secrets. A URL's query may hold one and may choose the video, so it becomes a hash."""
    name = describe(video)
    if not is_url(video):
        return name
    address, _, query = video.strip().partition("#")[0].partition("?")
    path = "/".join(address.split("/")[3:])
    query = "&".join(part for part in query.split("&") if not _SIGNATURE.match(part))
    if name.endswith(path) and not query:
        return name
    return f"{name}#{hashlib.sha256(os.fsencode(f'{path}?{query}')).hexdigest()[:12]}"


def check_name(name: str) -> None:
    """Raise ValueError if no row can hold the name."""
    if _UNWRITABLE_CHARACTER.search(name):
        raise ValueError(f"Cannot list {name!r}: its name has a line break or is not valid UTF-8.")


class TableNames:
    """The names in one table: relative for a video below the table's folder, and otherwise absolute.

    Attributes:
        allows_parents: Write "../" names, as the first release did. They go on in a table that has them.
    """

    def __init__(self, table: Path) -> None:
        self.table, self.folder, self.allows_parents = table, table.parent.resolve(), False
        self._real = cache(os.path.realpath)  # for folders, which many files share

    def key_of_video(self, video: str) -> str:
        """What every spelling of a video's path has in common."""
        if is_url(video):
            return listed_name(video)
        folder, name = os.path.split(video)
        return os.path.normcase(os.path.join(self._real(folder), name))  # noqa: PTH118

    def key_of_name(self, name: str) -> str:
        """The key of the video that a row names. A typed name may have Windows' slashes, or spaces around it."""
        if is_url(name) or "\0" in name:
            return name
        typed = name.strip().replace("\\", "/")
        is_exact = typed == name or os.path.lexists(self.folder / name)
        return self.key_of_video(str(self.folder / (name if is_exact else typed)))

    def name(self, video: str) -> str:
        """The name for a video's row."""
        if is_url(video):
            return listed_name(video)
        path = Path(video).absolute()
        for parent in path.parents:  # A link inside the folder keeps its name, wherever it leads.
            if self._real(parent) == str(self.folder) and ".." not in (inside := path.relative_to(parent)).parts:
                return inside.as_posix()
        real = Path(self._real(path.parent), path.name)
        return self.relative(real) if self.allows_parents or real.is_relative_to(self.folder) else real.as_posix()

    def relative(self, path: Path) -> str:
        """A path from the table's folder, or the whole path if it is on another drive."""
        try:
            return Path(os.path.relpath(path, self.folder)).as_posix()
        except ValueError:
            return path.as_posix()

    def check_inside(self, video: str) -> None:
        """Raise ValueError if the table is a videofolder's, whose names `datasets` wants inside the folder."""
        if self.table.name in METADATA_NAMES and not self.allows_parents and Path(self.name(video)).is_absolute():
            raise ValueError(
                f"{self.table} would make its folder a data set, but {video} is not in that folder, so `datasets` "
                f"would refuse it. Put the table with the videos, or give it a name other than {self.table.name}."
            )
