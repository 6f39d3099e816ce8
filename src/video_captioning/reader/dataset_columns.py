"""The media columns of a `datasets` dataset, handled without importing the library."""

from typing import Any

MEDIA_COLUMNS = ("video", "image")


def undecoded(dataset: Any) -> Any:
    """The dataset with its videos and images as paths or bytes: decoding a video itself needs torchcodec."""
    for column, feature in (dataset.features or {}).items():
        if type(feature).__name__ in ("Video", "Image"):
            dataset = dataset.cast_column(column, type(feature)(decode=False))
    return dataset
