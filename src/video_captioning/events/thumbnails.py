"""Compare frames by their pixels, which costs a thousandth of encoding them."""

from itertools import pairwise

import numpy as np
from PIL import Image

SIDE = 16
# Grey levels. Compression noise moves a thumbnail's pixel by less, and a line of text or a hand by more.
_NOISE = 4
_COLOUR_LEVELS = 4


def make_thumbnail(pixels: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BOX), np.float32)


def similar_runs(thumbnails: np.ndarray, limit: int) -> list[range]:
    """Divide consecutive thumbnails into at most `limit` runs that look alike. A still picture is one run."""
    starts = [0]
    for index, thumbnail in enumerate(thumbnails):
        if np.abs(thumbnail - thumbnails[starts[-1]]).max() > _NOISE:
            starts.append(index)
    looks = _describe(thumbnails)
    while len(starts) > limit:  # Ward's rule: join the two neighbours that add the least variance.
        sizes = np.diff([*starts, len(looks)])
        distances = np.square(np.diff(np.add.reduceat(looks, starts) / sizes[:, None], axis=0)).sum(axis=1)
        del starts[1 + int(np.argmin(distances / (1 / sizes[:-1] + 1 / sizes[1:])))]
    return [range(start, end) for start, end in pairwise([*starts, len(looks)])]


def most_typical(thumbnails: np.ndarray) -> int:
    """The index of the thumbnail nearest to their mean, so not a flash or a frame of a fade."""
    looks = _describe(thumbnails)
    return int(np.square(looks - looks.mean(axis=0)).sum(axis=1).argmin())


def find_cut(thumbnails: np.ndarray) -> int | None:
    """The index of the first thumbnail after a sudden change, or None if they change evenly or not at all."""
    changes = np.abs(np.diff(thumbnails, axis=0)).mean(axis=(1, 2, 3))
    return 1 + int(changes.argmax()) if changes.max() > 1.5 * np.median(changes) else None


def _describe(thumbnails: np.ndarray) -> np.ndarray:
    """The layout, and the mix of colours, which movement changes less than a cut does."""
    pixels = thumbnails.reshape(len(thumbnails), -1, 3) / 255
    nearness = 1 - np.abs(pixels[..., None] * (_COLOUR_LEVELS - 1) - np.arange(_COLOUR_LEVELS))
    red, green, blue = np.moveaxis(nearness.clip(min=0), 2, 0)  # each (thumbnails, pixels, levels)
    colours = np.einsum("tpr,tpg,tpb->trgb", red, green, blue).reshape(len(pixels), -1) / SIDE**2
    return np.concatenate([pixels.reshape(len(pixels), -1) / SIDE, np.sqrt(colours)], axis=1)
