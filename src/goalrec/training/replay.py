"""Recording a step's forward and backward pass as one CUDA graph.

Launching its several hundred small kernels one by one takes far longer than they take to run.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map


class Replay:
    """Stands in for `learn`, which gives `network` its gradients for a batch and returns the loss.

    It records anew whenever the batches change their shape. What it returns is overwritten by the next call.
    """

    def __init__(self, learn: Callable[[Any], Tensor], network: nn.Module, device: torch.device) -> None:
        self._learn, self._network, self._device = learn, network, device
        self._stream = torch.cuda.Stream(device)
        self._inputs: list[Tensor] = []

    def __call__(self, batch: Any) -> Tensor:
        tensors = tree_leaves(batch)
        with torch.cuda.device(self._device):
            if [tensor.shape for tensor in tensors] != [tensor.shape for tensor in self._inputs]:
                self._record(tree_map(Tensor.clone, batch))
            for kept, tensor in zip(self._inputs, tensors, strict=True):
                kept.copy_(tensor)
            self._graph.replay()
        for parameter, gradient in self._gradients:
            parameter.grad = gradient
        return self._loss

    def _record(self, batch: Any) -> None:
        self._inputs, self._graph = tree_leaves(batch), torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._learn(batch)  # Libraries set themselves up on first use, which cannot be recorded.
        self._network.zero_grad()
        # Other threads of the caller's program stay free to use the GPU meanwhile.
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            self._loss = self._learn(batch)
        self._gradients = [(parameter, parameter.grad) for parameter in self._network.parameters()]
