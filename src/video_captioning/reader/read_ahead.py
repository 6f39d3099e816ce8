"""Reads the next videos in worker threads while the model works on this one."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

# Each holds a decoder's reference frames, which are 100 MB or more at 4K.
DEFAULT_WORKERS = min(max((os.process_cpu_count() or 1) // 2, 1), 8)


def read_ahead[Item](read: Callable[[Any], Item], videos: Iterable[Any], workers: int, ahead: int) -> Iterator[Item]:
    """Each video as `read` gives it, while threads read up to `ahead` more. An error comes at its video's place."""
    if not workers:
        yield from map(read, videos)
        return
    pending: deque[Future[Item]] = deque()
    threads = ThreadPoolExecutor(workers, "read-video")
    try:
        for video in videos:
            pending.append(threads.submit(read, video))
            if not isinstance(video, str | os.PathLike | bytes | Mapping):  # an open file may come twice
                pending[-1].exception()
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
