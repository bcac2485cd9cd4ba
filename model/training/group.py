"""The processes that train one run: one, or as many as `torchrun` started. Only the leader touches the run's files."""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:  # one process with nothing to do never loads torch
    import torch

Value = TypeVar("Value")

_PATIENCE = timedelta(hours=2)  # the others wait while the leader validates


@dataclass(frozen=True)
class Group:
    rank: int = 0
    size: int = 1
    local_rank: int = 0

    @classmethod
    def from_environment(cls) -> "Group":
        if not {"LOCAL_RANK", "WORLD_SIZE"} <= os.environ.keys():
            return cls()
        return cls(*(int(os.environ.get(name, 0)) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK")))

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def share_of(self, batch_size: int) -> int:
        """Return this process's share of a batch. Dividing it keeps the schedule the same for any size of group."""
        return batch_size // self.size + (self.rank < batch_size % self.size)

    @contextmanager
    def joined(self) -> Iterator[None]:
        if self.size <= 1:
            yield
            return
        from torch import cuda, distributed

        if not self.is_leader:
            logging.disable(logging.WARNING)
        has_nccl = cuda.is_available() and distributed.is_nccl_available()
        distributed.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo", timeout=_PATIENCE)
        try:
            yield
        except RuntimeError as error:
            if "by peer" in str(error):  # the process that left has said why
                raise SystemExit(1) from error
            raise
        finally:
            distributed.destroy_process_group()

    def broadcast(self, value: Value) -> Value:
        """Return the leader's `value` in every process."""
        if self.size <= 1:
            return value
        import torch

        box: list[Any] = [value]
        torch.distributed.broadcast_object_list(box, device=torch.device("cpu"))
        return box[0]

    def any(self, flag: bool) -> bool:
        if self.size <= 1:
            return flag
        import torch

        count = torch.tensor(int(flag))
        torch.distributed.all_reduce(count)
        return bool(count)

    def synchronised(self, network: "torch.nn.Module") -> "torch.nn.Module":
        """Wrap a network so that its gradients are averaged over the group."""
        from torch.nn.parallel import DistributedDataParallel

        return DistributedDataParallel(network) if self.size > 1 else network

    def unsynchronised(self, synchronised: Any) -> AbstractContextManager:
        """Let gradients add up in this process alone, since the others may have cut their share into fewer parts."""
        return synchronised.no_sync() if self.size > 1 else nullcontext()
