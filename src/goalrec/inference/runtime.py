"""Scoring with an exported network in ONNX Runtime."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np

from goalrec.data.windows import Window
from goalrec.inference.scoring import Query, Scores, named

CGROUP_QUOTA = Path("/sys/fs/cgroup/cpu.max")
SMALL_CATALOGUE = 2**14
# Or ONNX Runtime reports its use to Microsoft. It reads this as it loads, before any call could stop it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


class Graph:
    def __init__(self, graph: bytes, threads: int | None = None, linger_us: int = 0) -> None:
        """Its workers spin between the operators of one call, and for `linger_us` after it."""
        self._file, self._threads, self._linger_us = graph, threads or usable_cores(), linger_us
        # The export drops the inputs that a network ignores.
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._outputs = [node.name for node in self._session.get_outputs()]
        if self._threads > 1:
            _WITH_WORKERS.add(self)

    def __call__(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        outputs = self._session.run(self._outputs, {name: arrays[name] for name in self._inputs})
        return dict(zip(self._outputs, outputs, strict=True))

    @cached_property
    def _session(self) -> Any:
        import onnxruntime  # Deferred: rules and non-exportable models never need it.

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.log_severity_level = 3
        entry = "intra_op.spin_duration_us" if self._linger_us else "force_spinning_stop"
        options.add_session_config_entry(f"session.{entry}", str(self._linger_us or 1))
        return onnxruntime.InferenceSession(self._file, options, providers=["CPUExecutionProvider"])


def _dismiss_workers() -> None:
    """A forked process has none of them, and would wait for them for ever when it ends."""
    for graph in list(_WITH_WORKERS):
        vars(graph).pop("_session", None)


_WITH_WORKERS: WeakSet[Graph] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_dismiss_workers)


class GraphFiles(NamedTuple):
    """A network in ONNX."""

    full: bytes
    plain: bytes | None = None
    """Of a bare window, if the network takes one."""


class ExportedNetwork:
    def __init__(self, files: GraphFiles, threads: int, tables: Mapping[str, np.ndarray] | None = None) -> None:
        """The `tables` are further inputs, the same in every call."""
        self._full, self.tables = Graph(files.full, threads), dict(tables or {})
        self._plain = files.plain and Graph(files.plain, threads)

    def __call__(self, query: Query[np.ndarray] | Window[np.ndarray]) -> dict[str, np.ndarray]:
        graph = self._plain if self._plain and isinstance(query, Window) else self._full
        return graph(named(query) | self.tables)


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
