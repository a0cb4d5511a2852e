"""The time of each feature through Python, the command line and HTTP, on a small and a large log of the built-in shop.

python benchmarks/interfaces.py [--models]      with --models: one epoch of every model on the small log instead
"""

import http.client
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import pyarrow.csv

import goalrec
from goalrec.envs.shop import Shop
from goalrec.inference.batch import write_recommendations
from goalrec.inference.similar import similar_items
from goalrec.models import model_names

SIZES = {"small": (200, 20_000), "large": (30_000, 500_000)}
INTERFACES = ("Python", "Command", "HTTP")
SEED, REPEATED_FOR = 7, 0.5


def seconds(call: Callable[[], object]) -> float:
    """The median of as many calls as fit in a moment."""
    times: list[float] = []
    while sum(times) < REPEATED_FOR:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "goalrec", *map(str, arguments)], check=True, capture_output=True)


@contextmanager
def served(model: Path) -> Iterator[Callable[..., None]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    connection = http.client.HTTPConnection("127.0.0.1", port)

    def post(path: str, **content: object) -> None:
        connection.request("POST", f"/v1/{path}", json.dumps(content))
        reply = connection.getresponse()
        body = reply.read()
        if reply.status != 200:
            raise RuntimeError(body)

    arguments = [sys.executable, "-m", "goalrec", "serve", model, f"--port={port}"]
    with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and not connection.sock:
                time.sleep(0.01)
                with suppress(ConnectionError):
                    connection.connect()
            post("recommend", history=[])
            yield post
        finally:
            server.terminate()


def written(folder: Path, items: int, events: int) -> tuple[Path, Path]:
    """A log, and the tenth that follows it."""
    table, paths = Shop(items, SEED).log(events + events // 10, SEED), (folder / "log.csv", folder / "later.csv")
    for part, path in zip((table[:events], table[events:]), paths, strict=True):
        pyarrow.csv.write_csv(part, path)
    return paths


def features(folder: Path, items: int, events: int) -> Iterator[tuple]:
    """A name, and its seconds through each interface that has it."""
    (first, second), path, out = written(folder, items, events), folder / "shop.goalrec", folder / "out.parquet"
    log, later = goalrec.read_log(first), goalrec.read_log(second)
    yield "Read", seconds(lambda: goalrec.read_log(first)), seconds(lambda: command("inspect", first))
    yield "Fit", seconds(lambda: goalrec.fit(log)), seconds(lambda: command("fit", first, "-o", path))
    model = goalrec.load(path)
    for name, call, arguments in (
        ("Evaluate", goalrec.evaluate, ["evaluate", path, second]),
        ("Frontier", goalrec.frontier, ["frontier", path, second]),
        ("Update", goalrec.update, ["update", path, second, "-o", folder / "new.goalrec"]),
        ("Batch to a file", partial(write_recommendations, path=out), ["recommend", path, "--log", second, "-o", out]),
    ):
        yield name, seconds(partial(call, model, later)), seconds(partial(command, *arguments))
    yield "Save", seconds(lambda: model.save(folder / "copy.goalrec"))
    history, denied, started = model.items[5:11], model.items[:100], time.perf_counter()
    with served(path) as post:
        ready, ask = time.perf_counter() - started, partial(command, "recommend", path)
        yield "Load; start and answer", seconds(lambda: goalrec.load(path)), seconds(partial(ask, *history)), ready
        for name, options in {
            "Request": {},
            "Steered": {"prefer": {"purchase": 1}},
            "Filtered": {"exclude": "seen", "deny": denied},
            "Among 100 allowed": {"allow": denied},
            "Explained": {"explain": True},
        }.items():
            by_http = partial(post, "recommend", history=history, **options)
            yield name, seconds(partial(model.recommend, history, **options)), None, seconds(by_http)
        many = [history] * 1000
        by_http = partial(post, "recommend/batch", histories=many)
        yield "1,000 histories", seconds(partial(model.recommend_many, many)), None, seconds(by_http)
        by_http = partial(post, "similar", item=history[0])
        yield "Similar items", seconds(partial(similar_items, model, history[0])), None, seconds(by_http)


def spelt(taken: float | None) -> str:
    return (
        "" if taken is None else f"{taken:.1f} s" if taken >= 1 else f"{1000 * taken:.{2 if taken < 0.01 else 0}f} ms"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        if "--models" in sys.argv:
            log = goalrec.read_log(written(Path(folder), *SIZES["small"])[0])
            for name in model_names():
                config = None if name in ("recent", "popular", "cooccurrence") else {"epochs": 1}
                print(f"| `{name}` | {spelt(seconds(partial(goalrec.fit, log, name, config=config)))} |", flush=True)
            return
        rows: dict[str, list[str]] = {}
        for size in SIZES.values():
            for name, *times in features(Path(folder), *size):
                print(size, name, *map(spelt, times), file=sys.stderr)
                rows.setdefault(name, []).extend(map(spelt, [*times, None, None][: len(INTERFACES)]))
    header = ["", *(f"{interface}, {size}" for size in SIZES for interface in INTERFACES)]
    for cells in (header, ["---"] * len(header), *([name, *times] for name, times in rows.items())):
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
