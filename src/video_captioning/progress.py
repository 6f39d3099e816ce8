"""Progress bars for the long steps of captioning."""

from tqdm.auto import tqdm
from transformers.utils.logging import is_progress_bar_enabled

DELAY_SECONDS = 3


def progress_bar(description: str, total: int | None, unit: str) -> tqdm:
    """A bar that appears only on a terminal, and only once the work has taken a few seconds."""
    disable = None if is_progress_bar_enabled() else True
    return tqdm(desc=description, total=total, unit=unit, disable=disable, delay=DELAY_SECONDS, leave=False)
