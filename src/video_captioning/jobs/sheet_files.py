"""Where contact sheets are saved: one named picture, or a folder with one for each video."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from ..reader.sources import describe, is_url
from .destinations import check_free
from .provenance import Provenance
from .rows import replacing

PICTURE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
MAX_STEM_LENGTH = 50  # at four bytes a character, this still fits a file name


class SheetFiles:
    """Saves a job's contact sheets."""

    def __init__(self, path: Path, provenance: Provenance, overwrite: bool) -> None:
        self.path, self.provenance, self.overwrite = path, provenance, overwrite
        self.is_folder = path.is_dir() or path.suffix.lower() not in PICTURE_FORMATS

    def plan(self, videos: Sequence[str], pending: Sequence[str]) -> None:
        """Raise ValueError unless each pending video's sheet can be saved."""
        if self.is_folder:
            if self.path.is_file():
                raise ValueError(f"--contact-sheet {self.path} must be a folder, or a .png, .jpg or .webp file.")
            self.path.mkdir(parents=True, exist_ok=True)
        elif len(videos) > 1:
            raise ValueError(f"--contact-sheet {self.path} is one picture. For several videos, name a folder.")
        elif pending:
            check_free(self.path, self.overwrite)

    def save(self, video: str, sheet: Image.Image) -> str:
        """Save a video's sheet, and return its path."""
        path = self.path / self._name(video) if self.is_folder else self.path
        with replacing(path) as draft:
            sheet.save(draft, PICTURE_FORMATS[path.suffix.lower()], quality=90)
        return str(path)

    def _name(self, video: str) -> str:
        """A sheet's name, which only the same video, captioned the same way, gets again."""
        identity = json.dumps([video if is_url(video) else str(Path(video).resolve()), self.provenance.as_row()])
        return (
            f"{Path(describe(video)).stem[:MAX_STEM_LENGTH]}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}.jpg"
        )
