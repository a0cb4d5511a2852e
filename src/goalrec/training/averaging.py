"""The running average of a stage's weights."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

FEWEST_STEPS = 4
ROWS_A_STEP = 4096
"""Sparse tables are averaged so seldom that each step pays for this many rows, whatever the catalogue's size."""
WIDEST_EPOCHS, WIDENING = 1.5, 0.6


def usual_width(step: int) -> float:
    return step / 8


def wide_width(epoch_steps: int, step: int) -> float:
    """Weights fit best the events that they saw last. An average over more than an epoch favours none."""
    return max(usual_width(step), min(WIDENING * (step - epoch_steps), WIDEST_EPOCHS * epoch_steps))


def final_width(step: int) -> float:
    return step / 2


class Average:
    """It scores better than training would after its learning rate had fallen, and it can be had at any time."""

    def __init__(
        self, dense: Sequence[Tensor], sparse: Sequence[Tensor], step: int, width: Callable[[int], float]
    ) -> None:
        """`step` steps are already taken. After any step, it covers about the latest `width(step)`."""
        self._weights, self._width = [*dense, *sparse], width
        self._means = [weight.detach().clone() for weight in self._weights]
        self._parts = slice(len(dense)), slice(len(dense), None)
        self._periods = FEWEST_STEPS, max(FEWEST_STEPS, max(map(len, sparse), default=0) // ROWS_A_STEP)
        self._updated = [step, step]

    @torch.no_grad()
    def update(self, step: int, now: bool = False) -> None:
        """Take in the weights after `step`, where that is due or must happen `now`."""
        for place, (part, period) in enumerate(zip(self._parts, self._periods, strict=True)):
            missed = step - self._updated[place]
            if self._means[part] and missed >= (1 if now else period):
                torch._foreach_lerp_(self._means[part], self._weights[part], min(1.0, missed / self._width(step)))
                self._updated[place] = step

    @contextmanager
    def applied(self) -> Iterator[None]:
        """The network holds the averaged weights inside this block."""
        self.swap()
        try:
            yield
        finally:
            self.swap()

    def swap(self) -> None:
        for weight, mean in zip(self._weights, self._means, strict=True):
            weight.data, mean.data = mean.data, weight.data

    def state(self) -> dict[str, Tensor]:
        return {f"average.{place}": mean for place, mean in enumerate(self._means)}
