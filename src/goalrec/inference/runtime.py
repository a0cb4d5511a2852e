"""Scoring with an exported network in ONNX Runtime."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from goalrec.data.windows import Window
from goalrec.inference.scoring import Query, Scores, named

CGROUP_QUOTA = Path("/sys/fs/cgroup/cpu.max")
SMALL_CATALOGUE = 2**14


class Graph:
    def __init__(self, graph: bytes, threads: int | None = None) -> None:
        import onnxruntime  # Deferred: rules and non-exportable models never need it.

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or usable_cores()
        options.log_severity_level = 3
        # Workers spin between the operators of one call, but leave the cores to others once it ends.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        # The export drops the inputs that a network ignores.
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._outputs = [node.name for node in self._session.get_outputs()]

    def __call__(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        outputs = self._session.run(self._outputs, {name: arrays[name] for name in self._inputs})
        return dict(zip(self._outputs, outputs, strict=True))


class GraphFiles(NamedTuple):
    """A network in ONNX."""

    full: bytes
    plain: bytes | None = None
    """Of a bare window, if the network takes one."""


class ExportedNetwork:
    def __init__(self, files: GraphFiles, threads: int, tables: Mapping[str, np.ndarray] | None = None) -> None:
        """The `tables` are further inputs, the same in every call."""
        self._full, self._tables = Graph(files.full, threads), dict(tables or {})
        self._plain = files.plain and Graph(files.plain, threads)

    def __call__(self, query: Query[np.ndarray] | Window[np.ndarray]) -> dict[str, np.ndarray]:
        graph = self._plain if self._plain and isinstance(query, Window) else self._full
        return graph(named(query) | self._tables)


class OnnxScorer:
    def __init__(self, graphs: GraphFiles, n_items: int, threads: int | None = None) -> None:
        """The operators of a small catalogue are too short to share out, so there the `threads` take whole chunks."""
        threads = threads or usable_cores()
        self.threads, within_call = (threads, 1) if n_items <= SMALL_CATALOGUE else (1, threads)
        self.network, self.takes_windows = ExportedNetwork(graphs, within_call), graphs.plain is not None

    def __call__(self, query: Query[np.ndarray] | Window[np.ndarray]) -> Scores[np.ndarray]:
        return Scores(**self.network(query))


def in_threads[Task](work: Callable[[Task], None], tasks: Iterable[Task], threads: int) -> None:
    """Do every task, drawing only a few ahead of those that are done."""
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[None]] = deque()
        for task in tasks:
            running.append(pool.submit(work, task))
            if len(running) > 2 * threads:
                running.popleft().result()
        for future in running:
            future.result()


def usable_cores() -> int:
    """The cores that this process may use, given OMP_NUM_THREADS, its affinity and a container's CPU limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        cores = min(cores, int(asked))
    if CGROUP_QUOTA.exists():
        quota, period = CGROUP_QUOTA.read_text().split()
        if quota != "max":
            cores = min(cores, math.ceil(int(quota) / int(period)))
    return max(1, cores)
