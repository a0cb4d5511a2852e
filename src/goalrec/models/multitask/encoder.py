"""What MOGCSL and all its baselines share: settings, the state encoder (T-enc in Eq. 2) and the softmax over items."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from goalrec.data.batches import Batch, Batches, Cutting, TrainingSet
from goalrec.data.windows import START, Window
from goalrec.errors import GoalrecError, unknown_name
from goalrec.models.base import Network, NetworkConfig
from goalrec.nn.attention import Dropout, as_bias, feed_forward, visible
from goalrec.nn.softmax import Rivals, RivalSampler, contrast_loss
from goalrec.nn.stage import Stage
from goalrec.nn.tables import Table, look_up

FEWEST_RIVALS_IN_BFLOAT16 = 4096
"""These networks are so small that bfloat16 slows them down, until the softmax is most of the work."""


class EncoderConfig(NetworkConfig):
    width: int = Field(64, ge=1)
    dropout: float = Field(0.3, ge=0, lt=1)
    context: int = Field(10, ge=1, le=1024)
    batch_size: int = Field(256, ge=1)
    learning_rate: float = Field(0.005, gt=0)
    epochs: float = Field(35, gt=0)
    cutting: Cutting = "sliding"
    negatives: int | None = Field(None, ge=1)
    """Train against this many sampled items. By default against all, as the paper does."""
    click: str | None = None
    """The objective in the place of the paper's click; the others are in that of its purchase. The commonest."""

    def batches(self, data: TrainingSet, **labels: Any) -> Batches:
        return Batches(data, self.context, self.batch_size, labels, self.cutting)

    def click_code(self, objectives: list[str]) -> int:
        if self.click is not None and self.click not in objectives:
            raise unknown_name("objective in `click`", self.click, objectives)
        return objectives.index(self.click) if self.click else 0

    def divided(self, objectives: list[str], click: float, others: float) -> list[float]:
        """A number for each objective: `click` for that one, and equal parts of `others` for the rest."""
        code = self.click_code(objectives)
        return [click if place == code else others / (len(objectives) - 1) for place in range(len(objectives))]


class Scalarised(EncoderConfig):
    """The settings of a model that needs one weight for each objective."""

    balance: float = Field(1 / 6, gt=0, lt=1)
    """The weight of `click`. The other objectives share the rest."""
    weights: dict[str, NonNegativeFloat] | None = None
    """Each objective's weight, in place of `balance`."""
    search_space: ClassVar[dict[str, Any]] = {"balance": {"low": 0.1, "high": 0.9}}

    def shares(self, objectives: list[str]) -> list[float]:
        """The weights, with the sum 1."""
        weights = self.divided(objectives, self.balance, 1 - self.balance)
        if self.weights is not None:
            for name in self.weights.keys() - objectives:
                raise unknown_name("objective in `weights`", name, objectives)
            weights = [self.weights.get(name, 0.0) for name in objectives]
        if not any(weights):
            raise GoalrecError("`weights` is all zeros. Give an objective a weight, or leave `weights` out.")
        return [weight / sum(weights) for weight in weights]


class EncoderNetwork[Config: EncoderConfig](Network[Config]):
    @classmethod
    def suggest(cls, data: TrainingSet) -> dict[str, Any]:
        return {"click": data.schema.objectives[int((data.log.rewards > 0).sum(0).argmax())]}

    def sampler(self, data: TrainingSet) -> RivalSampler:
        return RivalSampler(torch.from_numpy(data.counts).to(self.device), self.config.negatives)

    def main_stage(self, name: str, batches: Batches, loss: Callable[[Batch[Tensor]], Tensor], **hooks: Any) -> Stage:
        wide = (self.config.negatives or self.schema.n_items) >= FEWEST_RIVALS_IN_BFLOAT16
        return Stage(name, list(self.parameters()), batches, loss, self.config, mixed_precision=wide, **hooks)


def at_targets(batch: Batch[Tensor], grid: Tensor) -> Tensor:
    """[targets, ...] The entries of a [rows, columns, ...] grid at the targets that count."""
    return look_up(grid.flatten(0, 1), batch.counted)


class States(NamedTuple):
    """Rows of packed windows, and the cells at which to read a state."""

    items: Tensor
    positions: Tensor
    cells: Tensor
    """[targets] Indices into the flattened rows."""

    @classmethod
    def before(cls, batch: Batch[Tensor]) -> States:
        return cls(batch.window.items, batch.window.positions, batch.counted)

    @classmethod
    def after(cls, batch: Batch[Tensor]) -> States:
        """Once each target has happened: the next column, or a row of its own where the window ends."""
        items, positions, cells = cls.before(batch)
        width, places = items.shape[1], positions.take(cells)
        columns = torch.arange(width, device=items.device)
        ends = positions.flatten().roll(-1)[cells] != places + 1
        own, last = cells[ends, None], (places[ends] + 1).clamp(max=width - 1)
        sources = own + 1 - last[:, None] + columns
        added = torch.where(sources > own, batch.targets.take(own), items.take(sources.minimum(own)))
        cells = (cells + 1).masked_scatter(ends, items.numel() + width * torch.arange(len(own)).to(last) + last)
        used, rows = (cells // width).unique(return_inverse=True)
        items, positions = torch.cat([items, added]), torch.cat([positions, columns.expand_as(added)])
        return cls(items[used], positions[used], rows * width + cells % width)


class StateEncoder(nn.Module):
    """One SASRec block with one head over item ids alone, as in the paper's released code.

    With one head, a query can be turned into the space of the inputs, and the value projection can wait until after the
    sum. So no layer runs over columns that are mere context.
    """

    def __init__(self, config: EncoderConfig, n_items: int) -> None:
        super().__init__()
        width = config.width
        self.items = Table(n_items + 1, width, scale=0.01)
        self.places = Table(config.context, width, scale=0.01)
        self.dropout = Dropout(config.dropout)
        self.attention, self.feed = OneHead(width), feed_forward(width, width, nn.ReLU)
        self.query_norm, self.feed_norm, self.final_norm = (nn.LayerNorm(width) for _ in range(3))

    def forward(self, states: States) -> Tensor:
        """[targets, width] In training, where all items are known."""
        items, positions, cells = states
        x = self.dropout(self.items.rows(items - START) + self.places.rows(positions))
        queries = self.query_norm(look_up(x.flatten(0, 1), cells))
        probes = x.new_zeros(items.numel(), x.shape[2]).index_copy_(0, cells, self.attention.probe(queries).to(x.dtype))
        shares = (probes.view_as(x) @ x.transpose(1, 2) + as_bias(visible(positions))[:, 0]).softmax(2)
        return self.finish(queries, look_up((shares @ x).flatten(0, 1), cells))

    def latest(self, window: Window[Tensor]) -> Tensor:
        """[rows, width] The state after each of a request's histories."""
        x = self.items(window.items - START) + self.places.rows(window.positions)
        queries = self.query_norm(x[:, -1])
        shares = (self.attention.probe(queries)[:, None] @ x.transpose(1, 2)).softmax(2)
        return self.finish(queries, (shares @ x)[:, 0])

    def finish(self, queries: Tensor, read: Tensor) -> Tensor:
        states = self.feed_norm(queries + self.attention.value(read))
        return self.final_norm(states + self.dropout(self.feed(states)))


class OneHead(nn.Module):
    """The projections of attention with a single head and no output layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))

    def probe(self, x: Tensor) -> Tensor:
        """The vector whose product with a token is the logit of `x`'s attention to that token."""
        return x @ (self.query.weight.T @ self.key.weight * self.key.in_features**-0.5)


class ItemHead(nn.Linear):
    """One output for each item (Eq. 4)."""

    def at(self, hidden: Tensor, items: Tensor) -> Tensor:
        """[targets, chosen] The outputs of `items` [targets, chosen] alone."""
        return (hidden[:, None] * look_up(self.weight, items)).sum(2) + look_up(self.bias, items)

    def among(self, rivals: Rivals) -> tuple[Tensor, Tensor]:
        return look_up(self.weight, rivals.codes), look_up(self.bias, rivals.codes)

    def loss(self, hidden: Tensor, targets: Tensor, weights: Tensor, rivals: Rivals) -> Tensor:
        """The mean over targets of `weights` times the cross-entropy (Eq. 5)."""
        vectors, bias = self.among(rivals)
        own, itself = self.at(hidden, targets[:, None])[:, 0], rivals.columns(targets)[:, None]
        return contrast_loss(hidden, own, vectors, bias + rivals.offsets, itself, weights / len(targets))
