"""Reading the next videos in worker threads while the model works on this one."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")
MAX_WORKERS = 16


def read_ahead(read: Callable[[Any], Result], videos: Iterable[Any], ahead: int) -> Iterator[Result]:
    """`map(read, videos)`, with up to `ahead` more videos being read in threads. An error comes at its place.

    Only the videos of a list or tuple are read ahead. Any other iterable is not advanced until its last video has
    been read, because it may then close that file, delete it or write the next video over it.
    """
    if not isinstance(videos, list | tuple) or len(videos) < 2:
        yield from map(read, videos)
        return
    pending: deque[Future[Result]] = deque()
    workers = ThreadPoolExecutor(min(ahead, os.cpu_count() or 1, MAX_WORKERS), "read-video")
    try:
        for video in videos:
            pending.append(workers.submit(read, video))
            if hasattr(video, "read"):  # the list may hold this file object twice
                pending[-1].exception()
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        workers.shutdown(wait=False, cancel_futures=True)
