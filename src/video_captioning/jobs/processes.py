"""The processes that share one job under `accelerate launch` or `torchrun`."""

import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

# A process that has finished its share waits for the slowest.
PATIENCE = timedelta(days=30)


class ProcessGroup:
    """One process, or several that see the same files."""

    def __init__(self) -> None:
        self.rank, self.size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
        self.is_leader = self.size == 1 or self.rank == 0

    def own_device(self, name: str | None) -> str | None:
        """The device for this process: a GPU of its own, unless `name` is another device or a particular one."""
        if self.size == 1 or not torch.accelerator.is_available():
            return name
        accelerator = torch.accelerator.current_accelerator()
        if accelerator is None or name not in (None, accelerator.type):
            return name
        return f"{accelerator.type}:{int(os.environ['LOCAL_RANK']) % torch.accelerator.device_count()}"

    def share(self, plan: Callable[[], list[str]]) -> list[str]:
        """This process's part of the leader's plan."""
        if self.size == 1:
            return plan()
        # Only now, because a pipeline ignores its device once a process group exists.
        distributed.init_process_group("gloo", timeout=PATIENCE)
        planned: list[Any] = [plan() if self.is_leader else None]
        distributed.broadcast_object_list(planned)
        return planned[0][self.rank :: self.size]

    def gather(self, items: list[Any]) -> list[Any]:
        """The items of all processes, once all have finished."""
        if self.size == 1:
            return items
        parts: list[Any] = [None] * self.size
        distributed.all_gather_object(parts, items)
        distributed.destroy_process_group()
        return [item for part in parts for item in part]
