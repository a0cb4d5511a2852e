"""Tables with a row for each item, whose training step costs the same however many items there are."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

IMAGINED_STEPS = 100
"""Every row starts as if it had had this many typical gradients. Otherwise its first, however faint, would move it a
whole step, and rare items would be mostly noise."""


class Table(nn.Module):
    """[rows, width] vectors. A sparse table is trained by `adagrad_step`, on only the rows that a batch touches."""

    squares: Tensor

    def __init__(self, rows: int, width: int, sparse: bool = False, scale: float = 0.02) -> None:
        super().__init__()
        self.sparse = sparse
        self.weight = nn.Parameter(torch.randn(rows, width).mul_(scale))
        if sparse:
            # Saved with the model, so that when training continues, well-known rows move less than new ones.
            self.register_buffer("squares", torch.zeros(rows))

    def forward(self, codes: Tensor) -> Tensor:
        """[..., width] The rows of `codes`, and zeros for codes outside the table."""
        inside = (codes >= 0) & (codes < len(self.weight))
        return self.rows(torch.where(inside, codes, 0)) * inside[..., None]

    def rows(self, codes: Tensor) -> Tensor:
        """The rows of codes that are known to lie inside the table."""
        if self.sparse:
            return F.embedding(codes, self.weight, sparse=True)
        return look_up(self.weight, codes)

    @torch.no_grad()
    def adagrad_step(self, rate: float) -> None:
        """Adagrad with one accumulator for each row."""
        if (gradient := self.weight.grad) is None:
            return
        # A row that occurs several times is not summed first: that would take a sort, and learns no better.
        rows, values = gradient._indices()[0], gradient._values()
        squares = torch.linalg.vector_norm(values, dim=1).square_() / values.shape[1]
        self.squares.index_add_(0, rows, squares)
        floor = IMAGINED_STEPS * squares.mean() + 1e-30
        steps = self.squares.index_select(0, rows).add_(floor).rsqrt_().mul_(-rate)
        self.weight.index_add_(0, rows, values.mul_(steps[:, None]))


def look_up(table: Tensor, codes: Tensor) -> Tensor:
    """`table[codes]` by `index_select`, whose backward pass on a CPU is several times faster than an embedding's."""
    if torch.jit.is_tracing():  # One operator in a graph, where the other form takes eleven.
        return table[codes]
    return table.index_select(0, codes.flatten()).view(*codes.shape, *table.shape[1:])
