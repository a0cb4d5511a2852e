"""One stage's optimisers."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from goalrec.nn.attention import Block
from goalrec.nn.stage import Stage
from goalrec.nn.tables import RowAdagrad, Table
from goalrec.training.muon import Muon

MATRIX_DECAY = 0.01


class Optimiser:
    """AdamW, with Muon for the matrices of blocks where asked, and `RowAdagrad` for sparse tables."""

    def __init__(self, network: nn.Module, stage: Stage, bfloat16: bool) -> None:
        self.schedule = schedule = stage.schedule
        chosen = dict.fromkeys(stage.parameters)
        tables = [m for m in network.modules() if isinstance(m, Table) and m.sparse and m.weight in chosen]
        self.sparse: list[Tensor] = [table.weight for table in tables]
        self.dense: list[Tensor] = [parameter for parameter in chosen if parameter not in set(self.sparse)]
        blocks = [m for m in network.modules() if isinstance(m, Block)] if schedule.matrix_rate else []
        matrices = dict.fromkeys(p for block in blocks for p in block.parameters() if p.dim() == 2 and p in chosen)
        groups = [
            {
                "params": [p for p in self.dense if p.dim() >= 2 and p not in matrices],
                "weight_decay": schedule.weight_decay,
            },
            {"params": [p for p in self.dense if p.dim() < 2], "weight_decay": 0.0},
        ]
        adam = torch.optim.AdamW(groups, schedule.learning_rate, betas=(0.9, 0.98), fused=True)
        self._rates: dict[torch.optim.Optimizer, float] = {adam: schedule.learning_rate}
        if matrices and schedule.matrix_rate:
            dtype = torch.bfloat16 if bfloat16 else torch.float32
            muon = Muon(list(matrices), schedule.matrix_rate, MATRIX_DECAY, momentum=0.9, dtype=dtype)
            self._rates[muon] = schedule.matrix_rate
        if tables:
            self._rates[RowAdagrad(tables, schedule.table_rate)] = schedule.table_rate

    def step(self, rate_factor: float) -> None:
        if self.schedule.clip is not None:
            nn.utils.clip_grad_norm_(self.dense, self.schedule.clip)
        for optimiser, rate in self._rates.items():
            for group in optimiser.param_groups:
                group["lr"] = rate * rate_factor
            optimiser.step()
            optimiser.zero_grad()

    def state(self) -> dict[str, Tensor]:
        tensors: dict[str, Tensor] = {}
        for optimiser in self._rates:
            for place, named in optimiser.state_dict()["state"].items():
                tensors |= {f"{type(optimiser).__name__}.{place}.{name}": value for name, value in named.items()}
        return tensors

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        states: dict[str, dict[int, dict[str, Tensor]]] = {}
        for key, value in tensors.items():
            kind, place, *name = key.split(".")
            if name:
                states.setdefault(kind, {}).setdefault(int(place), {})[name[0]] = value
        for optimiser in self._rates:
            optimiser.load_state_dict(optimiser.state_dict() | {"state": states.get(type(optimiser).__name__, {})})
