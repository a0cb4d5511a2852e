"""One stage's optimisers. None is a `torch.optim.Optimizer`, whose first use takes seconds to import a compiler."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from goalrec.nn.attention import Block
from goalrec.nn.stage import Stage
from goalrec.nn.tables import Table
from goalrec.training.muon import Muon

MATRIX_DECAY = 0.01


class AdamW:
    """torch's fused step, with `decay` on the parameters of two or more dimensions."""

    def __init__(self, parameters: Sequence[Tensor], decay: float) -> None:
        decayed, flat = [p for p in parameters if p.dim() >= 2], [p for p in parameters if p.dim() < 2]
        self._groups = (decayed, decay), (flat, 0.0)
        self.state = {
            p: {"exp_avg": torch.zeros_like(p), "exp_avg_sq": torch.zeros_like(p), "step": p.new_zeros(())}
            for p in decayed + flat
        }

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for group, decay in self._groups:
            if rows := [(p, p.grad, *self.state[p].values()) for p in group if p.grad is not None]:
                weights, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
                adamw(
                    *(weights, gradients, means, squares, [], steps),
                    fused=True,
                    lr=rate,
                    weight_decay=decay,
                    beta1=0.9,
                    beta2=0.98,
                    eps=1e-8,
                    amsgrad=False,
                    maximize=False,
                )


class Optimiser:
    """AdamW, with Muon for the matrices of blocks where asked, and Adagrad for sparse tables."""

    def __init__(self, network: nn.Module, stage: Stage, bfloat16: bool) -> None:
        self.schedule = schedule = stage.schedule
        chosen = dict.fromkeys(stage.parameters)
        self._tables = [m for m in network.modules() if isinstance(m, Table) and m.sparse and m.weight in chosen]
        self.sparse: list[Tensor] = [table.weight for table in self._tables]
        self.dense: list[Tensor] = [parameter for parameter in chosen if parameter not in set(self.sparse)]
        blocks = [m for m in network.modules() if isinstance(m, Block)] if schedule.matrix_rate else []
        matrices = dict.fromkeys(p for block in blocks for p in block.parameters() if p.dim() == 2 and p in chosen)
        self._adam = AdamW([p for p in self.dense if p not in matrices], schedule.weight_decay)
        self._muon = Muon(list(matrices), MATRIX_DECAY, torch.bfloat16 if bfloat16 else torch.float32)

    def step(self, rate_factor: float) -> None:
        schedule = self.schedule
        if schedule.clip is not None:
            nn.utils.clip_grad_norm_(self.dense, schedule.clip)
        self._adam.step(schedule.learning_rate * rate_factor)
        self._muon.step((schedule.matrix_rate or 0.0) * rate_factor)
        for table in self._tables:
            table.adagrad_step(schedule.table_rate * rate_factor)
        for parameter in (*self.dense, *self.sparse):
            parameter.grad = None

    def state(self) -> dict[str, Tensor]:
        return {
            f"{kind}.{place}.{name}": value
            for kind, state in (("AdamW", self._adam.state), ("Muon", self._muon.state))
            for place, named in enumerate(state.values())
            for name, value in named.items()
        }
