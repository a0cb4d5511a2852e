"""Data-parallel training: the processes that torchrun started, kept in step. A process on its own is a team of one.

Gradients are averaged with `torch.distributed` directly. The `DistributedDataParallel` wrapper would not do: a stage's
loss is no module's `forward`, and NCCL cannot reduce sparse gradients.
"""

import atexit
import time
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist

from goalrec.data.batches import Batches
from goalrec.errors import GoalrecError
from goalrec.nn.stage import BatchSource


def launched() -> bool:
    return dist.is_available() and dist.is_torchelastic_launched()


class Team:
    def __init__(self, device: torch.device | None = None) -> None:
        """Given this process's device, it joins the others if torchrun started it."""
        self.rank, self.size = 0, 1
        if device is not None and launched():
            if device.type == "cuda":
                torch.cuda.set_device(device)
            if not dist.is_initialized():
                store, rank, size = next(dist.rendezvous("env://"))
                store = dist.PrefixStore(_name_this_attempt(store, rank, size), store)
                backend = "nccl" if device.type == "cuda" else "gloo"
                dist.init_process_group(backend, store=store, rank=rank, world_size=size)
                atexit.register(dist.destroy_process_group)
            self.rank, self.size = dist.get_rank(), dist.get_world_size()

    def agree[Value](self, value: Value) -> Value:
        """The first process's `value`."""
        values: list[Any] = [value]
        if self.size > 1:
            dist.broadcast_object_list(values)
        return values[0]

    def check_same(self, run: str) -> None:
        if self.agree(run) != run:
            raise GoalrecError(
                f"Process {self.rank} has another log, seed or settings than process 0. Give all the same."
            )

    def share(self, batches: BatchSource) -> BatchSource:
        """This process's rows of each batch. Of a source that cannot be divided, every process takes all."""
        return replace(batches, shard=(self.rank, self.size)) if isinstance(batches, Batches) else batches

    @torch.no_grad()
    def align(self, network: nn.Module) -> None:
        """Take the first process's state. Buffers follow each process's own rows, and a GPU's sums vary in order."""
        for value in network.state_dict().values() if self.size > 1 else ():
            dist.broadcast(value, 0)

    @torch.no_grad()
    def average(self, dense: Sequence[Tensor], sparse: Sequence[Tensor], figures: Tensor) -> Tensor:
        """Average the gradients of those parameters over the team, and return the mean of `figures` [any]."""
        dense = [parameter for parameter in dense if parameter.requires_grad]
        parts = [torch.zeros_like(p) if p.grad is None else p.grad for p in dense]
        # How many rows each process touched rides along, since gathering needs equal sizes.
        touched = figures.new_zeros(len(sparse), self.size)
        touched[:, self.rank] = torch.tensor([0 if p.grad is None else p.grad._nnz() for p in sparse])
        flat = torch.cat([part.flatten() for part in (*parts, figures, touched)])
        dist.all_reduce(flat)
        sizes = [part.numel() for part in (*parts, figures, touched)]
        *sums, figures, touched = flat.split(sizes)
        for parameter, total in zip(dense, sums, strict=True):
            parameter.grad = total.view_as(parameter).div_(self.size)
        for parameter, counts in zip(sparse, touched.view(-1, self.size).long().tolist(), strict=True):
            if any(counts):
                self._pool_rows(parameter, counts)
        return figures / self.size

    def _pool_rows(self, table: Tensor, counts: list[int]) -> None:
        """Only the touched rows travel, each with its number in the bits of a further column."""
        ours = table.new_zeros(max(counts), table.shape[1] + 1)
        if (gradient := table.grad) is not None:
            torch.div(gradient._values(), self.size, out=ours[: gradient._nnz(), 1:])
            ours.view(torch.int32)[: gradient._nnz(), 0] = gradient._indices()[0]
        everyone = [torch.empty_like(ours) for _ in counts]
        dist.all_gather(everyone, ours)
        pooled = torch.cat([part[:count] for part, count in zip(everyone, counts, strict=True)])
        rows = pooled.view(torch.int32)[None, :, 0].long()
        table.grad = torch.sparse_coo_tensor(rows, pooled[:, 1:].contiguous(), table.shape, check_invariants=False)


def _name_this_attempt(store: dist.Store, rank: int, size: int) -> str:
    """A new name that all the processes share.

    torchrun keeps its store over a restart, where workers would find the addresses of the dead. Its count of restarts
    would not do as a name, since hosts count differently.
    """
    name = uuid.uuid4().hex
    if rank:
        store.set(f"asking/{rank}", name)
        name = store.get(f"answer/{name}").decode()
        store.set(f"answered/{name}/{rank}", "")
    for other in range(1, size) if rank == 0 else ():
        while not store.check([f"answered/{name}/{other}"]):
            store.set(f"answer/{store.get(f'asking/{other}').decode()}", name)
            time.sleep(0.01)
    return name
