"""Attention, and the transformer block built on it. Masks are additive, so a learned bias can ride on them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from goalrec.inference.scoring import MASKED


def distances(positions: Tensor) -> Tensor:
    """[columns, columns] How far each key column lies before each query column."""
    columns = torch.arange(positions.shape[1], device=positions.device)
    return columns[:, None] - columns[None, :]


def visible(positions: Tensor, causal: bool = True) -> Tensor:
    """[rows, queries, keys] Which columns a column may read: those of its own window, and none later if `causal`."""
    opening = torch.arange(positions.shape[1], device=positions.device) - positions
    together = opening[:, :, None] == opening[:, None, :]
    return together & (distances(positions) >= 0) if causal else together


def as_bias(allowed: Tensor) -> Tensor:
    """[rows, 1, queries, keys] An additive mask for all heads."""
    return (~allowed)[:, None].float() * MASKED


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, heads: int = 1) -> Tensor:
    """Scaled dot-product attention on [rows, columns, width]; `bias` broadcasts to [rows, heads, queries, keys]."""
    query, key, value = (part.reshape(*part.shape[:2], heads, -1).transpose(1, 2) for part in (query, key, value))
    logits = (query * int(query.shape[-1]) ** -0.5) @ key.transpose(2, 3)
    if bias is not None:
        logits = logits + bias.to(logits.dtype)
    mixed = (logits.softmax(-1) @ value).transpose(1, 2)
    return mixed.reshape(*mixed.shape[:2], -1)


class Attention(nn.Module):
    """Multi-head attention of `x` to `memory`, which is `x` itself unless given."""

    def __init__(self, width: int, heads: int = 1, project: bool = True) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.output = nn.Linear(width, width, bias=False) if project else nn.Identity()

    def forward(self, x: Tensor, bias: Tensor | None = None, memory: Tensor | None = None) -> Tensor:
        memory = x if memory is None else memory
        return self.output(attend(self.query(x), self.key(memory), self.value(memory), bias, self.heads))


class SwiGLU(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gate, self.up = nn.Linear(width, hidden, bias=False), nn.Linear(width, hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(F.silu(self.gate(x)) * self.up(x))


def feed_forward(width: int, hidden: int, activation: type[nn.Module] = nn.GELU) -> nn.Module:
    return nn.Sequential(nn.Linear(width, hidden), activation(), nn.Linear(hidden, width))


class Dropout(nn.Module):
    """Dropout that draws one random byte a value; on a CPU, `nn.Dropout` costs more than the layer it follows."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.threshold = round(256 * rate)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.threshold:
            return x
        words = torch.empty(-(-x.numel() // 8), dtype=torch.int64, device=x.device).random_(-(2**63), None)
        keep = words.view(torch.uint8)[: x.numel()].view(x.shape) >= self.threshold
        return x * keep.view(torch.uint8).to(x.dtype).mul_(256 / (256 - self.threshold))


class Block(nn.Module):
    """A pre-norm transformer block around a given feed-forward layer."""

    def __init__(self, width: int, heads: int, feed: nn.Module, dropout: float = 0.0) -> None:
        super().__init__()
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention, self.feed, self.dropout = Attention(width, heads), feed, Dropout(dropout)

    def forward(self, x: Tensor, bias: Tensor, last_only: bool = False) -> Tensor:
        """With `last_only`, computes just the last column, which is all that a request needs of the final block."""
        queries = memory = self.attention_norm(x)
        if last_only:
            x, queries, bias = x[:, -1:], memory[:, -1:], bias[:, :, -1:]
        x = x + self.dropout(self.attention(queries, bias, memory))
        return x + self.dropout(self.feed(self.feed_norm(x)))
