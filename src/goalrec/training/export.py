"""From a torch network to a `Scorer`, to ONNX, and back from a model file."""

import io
import threading
import warnings
from collections.abc import Mapping
from typing import Any, Self, TypeGuard

import numpy as np
import onnx
import safetensors.torch
import torch
from torch import Tensor, nn

from goalrec.data.windows import GAP_BUCKETS, START, Window
from goalrec.inference.index import Index, IndexFiles, exported_scorer
from goalrec.inference.model_file import Bundle
from goalrec.inference.quantising import index_files
from goalrec.inference.runtime import GraphFiles, usable_cores
from goalrec.inference.scoring import Factors, ItemTables, Query, Scorer, Scores, Steer, from_named, named
from goalrec.models import network_type
from goalrec.models.base import Network
from goalrec.models.factored import FactoredNetwork
from goalrec.nn.stage import to_arrays, to_tensors
from goalrec.training.gpu_ranking import GpuIndex

OPSET = 18
LARGEST_UNINDEXED = 2**14
PARITY_TOLERANCE = 2e-3
UNEVEN_OPERATORS = ("Log", "Exp", "ReduceLogSumExp")


class TorchScorer:
    """Scores with the network as it is now, which must be in evaluation mode."""

    def __init__(self, network: Network[Any]) -> None:
        self.network, self._device = network, network.device
        self.takes_windows = isinstance(network, FactoredNetwork)
        if hasattr(network, "reasons"):
            self.reasons = self._reasons

    @torch.no_grad()
    def __call__(self, query: Query[np.ndarray] | Window[np.ndarray]) -> Scores[np.ndarray]:
        return to_arrays(self.network(to_tensors(query, self._device)))

    @torch.no_grad()
    def _reasons(self, query: Query[np.ndarray]) -> list[list[list[str] | None]]:
        return self.network.reasons(to_tensors(query, self._device))  # type: ignore[operator]


class TorchIndex(Index):
    """`TorchScorer` for a large catalogue on the CPU, with the items as they were when it was made."""

    takes_windows = True

    def __init__(self, network: FactoredNetwork[Any]) -> None:
        super().__init__(network.schema.n_items, usable_cores())
        self.network, self._tables, self._lock = network, network.tables(), threading.Lock()
        self.open(index_files(to_arrays(self._tables)))

    @torch.no_grad()
    def factors(self, query: Query[np.ndarray] | Window[np.ndarray]) -> Factors[np.ndarray]:
        with self._lock:  # Only the scans that follow run side by side; torch has threads of its own.
            return to_arrays(self.network.factors(to_tensors(query, self._tables.prior.device), self._tables))


def live_scorer(network: Network[Any]) -> Scorer:
    """The quickest scorer of a network in evaluation mode. After further training, take a new one."""
    if isinstance(network, FactoredNetwork) and network.device.type == "cuda":
        return GpuIndex(network)
    return TorchIndex(network) if _is_indexed(network) and network.device.type == "cpu" else TorchScorer(network)


def traced_scorer(network: Network[Any]) -> Scorer:
    """As `live_scorer`, for when only the knobs will change. Tracing takes a second, and ranking is then faster."""
    if not network.exportable or network.device.type != "cpu":
        return live_scorer(network)
    index, tables = _index_and_tables(network)
    knobs = {name: network.get_buffer(name) for name in network.knobs}
    graph = _graph(network, named(_example(network)) | tables, **knobs)
    scorer = exported_scorer(GraphFiles(graph), index, network.schema.n_items)
    scorer.network.tables |= {name: knob.numpy() for name, knob in knobs.items()}  # Views, which follow each turn.
    return scorer


def _index_and_tables(network: Network[Any]) -> tuple[IndexFiles | None, dict[str, np.ndarray]]:
    """A factored graph is given the item tables as inputs, so that it holds no copy of them."""
    index = index_files(to_arrays(network.tables())) if _is_indexed(network) else None
    return index, index.tables.named() if index else {}


def _is_indexed(network: Network[Any]) -> TypeGuard[FactoredNetwork[Any]]:
    return isinstance(network, FactoredNetwork) and network.schema.n_items > LARGEST_UNINDEXED


def restore_network(bundle: Bundle) -> Network[Any]:
    """The torch network of a saved model, on the CPU."""
    kind = network_type(bundle.manifest.model)
    with torch.random.fork_rng(devices=[]):
        network = kind(kind.config_type(**bundle.manifest.config), bundle.manifest.data)
    network.load_state_dict(safetensors.torch.load(bundle.weights or b""))
    return network.eval()


def export(network: Network[Any]) -> tuple[GraphFiles, IndexFiles | None, Scorer]:
    """The ONNX graphs of a network on the CPU, checked against it at several batch sizes and history lengths."""
    context, (index, tables) = network.config.context, _index_and_tables(network)

    def forms(query: Query[np.ndarray]) -> list[Query[np.ndarray] | Window[np.ndarray]]:
        return [query, query.window] if isinstance(network, FactoredNetwork) else [query]

    graphs = GraphFiles(*(_graph(network, named(query) | tables) for query in forms(_example(network))))
    scorer = exported_scorer(graphs, index, network.schema.n_items)
    for rows, columns in ((1, 1), (2, context), (5, (context + 1) // 2)):
        for query in forms(random_query(network, rows, columns)):
            with torch.no_grad():
                original = _outputs(network, to_tensors(named(query) | tables, network.device))
            for name, exported in scorer.network(query).items():
                if not np.allclose(original[name].numpy(), exported, PARITY_TOLERANCE, PARITY_TOLERANCE):
                    kind = type(network).__name__
                    raise RuntimeError(f"The ONNX export of {kind} differs on {rows}×{columns} events.")
    return graphs, index, scorer


def _example(network: Network[Any]) -> Query[np.ndarray]:
    return random_query(network, 3, min(4, network.config.context))


def _graph(network: Network[Any], inputs: dict[str, np.ndarray], **buffers: Tensor) -> bytes:
    """Those `buffers` of the network become inputs too, since the tracer knows a tensor by its identity."""
    example = to_tensors(inputs, network.device) | buffers
    with torch.no_grad():
        outputs = list(_outputs(network, example))
    axes = {name: {0: "rows", 1: "columns"} for name in Window._fields} | {"asked": {0: "rows", 1: "asked"}}
    axes |= {name: {0: "rows"} for name in Steer._fields}
    axes |= {name: {0: "rows", 1: f"{name}_size"} for name in outputs}
    return batch_invariant(trace(_Flat(network, list(example)), tuple(example.values()), list(example), outputs, axes))


def _outputs(network: Any, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    query = from_named(inputs)
    tables = {name: inputs[name] for name in ItemTables._fields if name in inputs}
    found = network.factors(query, ItemTables(**tables)) if tables else network(query)
    return {name: part for name, part in found._asdict().items() if part is not None}


def trace(
    module: nn.Module,
    example: tuple[Tensor, ...],
    inputs: list[str],
    outputs: list[str],
    axes: dict[str, dict[int, str]],
) -> bytes:
    """The ONNX graph of `module`; `axes` names the axes of inputs and outputs whose size is free."""
    graph: Any = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The tracer doubts every constant; checking parity is the real test.
        names: dict[str, Any] = {"input_names": inputs, "output_names": outputs, "dynamic_axes": axes}
        torch.onnx.export(module.eval(), example, graph, opset_version=OPSET, dynamo=False, **names)
    return graph.getvalue()


def batch_invariant(graph: bytes) -> bytes:
    """Compute `UNEVEN_OPERATORS` in float64.

    ONNX Runtime rounds them differently in the body and the tail of an array, so a row's last bits, and with them
    the order of near ties, would depend on its place in a batch.
    """
    model, nodes = onnx.load_from_string(graph), []
    for node in model.graph.node:
        if node.op_type not in UNEVEN_OPERATORS:
            nodes.append(node)
            continue
        source, result = node.input[0], node.output[0]
        node.input[0], node.output[0] = f"{result}/wide_input", f"{result}/wide"
        widen = onnx.helper.make_node("Cast", [source], node.input[:1], to=onnx.TensorProto.DOUBLE)
        nodes += [widen, node, onnx.helper.make_node("Cast", node.output, [result], to=onnx.TensorProto.FLOAT)]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model.SerializeToString()


def random_query(network: Network[Any], rows: int, columns: int) -> Query[np.ndarray]:
    """Histories with repeats and an unknown item, steered every way at once."""
    rng, schema, shape = np.random.default_rng(0), network.schema, (rows, columns)
    pool = np.append(rng.integers(schema.n_items, size=4), schema.n_items)
    items, positions = rng.choice(pool, shape), np.arange(columns)[None].repeat(rows, 0)
    items[:, 0] = START
    events, gaps = rng.integers(len(schema.event_names), size=shape), rng.integers(GAP_BUCKETS, size=shape)
    goal, weights = rng.random((2, rows, len(schema.objectives)), np.float32)
    # Between two goals that nearly tie, rounding decides, and a sound graph may pick the other one.
    guided = rng.integers(2, size=(rows, 1)) | network.picks_goals
    steer = Steer(goal, guided.astype(np.float32), weights / weights.sum(1, keepdims=True))
    return Query(Window(items, events, gaps, positions, positions), steer, rng.choice(pool, (rows, rows + 1)))


class _Flat(nn.Module):
    """ONNX takes and gives plain tuples of tensors."""

    def __init__(self, network: Network[Any], names: list[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def train(self, mode: bool = True) -> Self:
        """The exporter sets the mode again, which would make a network drop the tables that it has prepared."""
        self.training = mode
        return self

    def forward(self, *arrays: Tensor) -> tuple[Tensor, ...]:
        return tuple(_outputs(self.network, dict(zip(self.names, arrays, strict=True))).values())
