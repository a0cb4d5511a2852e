"""`goalrec compare`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from goalrec.cli.fit import INTERRUPTED
from goalrec.cli.log_options import LogOptions
from goalrec.cli.output import JsonFlag, note, print_json, print_table
from goalrec.cli.run_options import RunOptions, model_settings

if TYPE_CHECKING:
    from goalrec.experiments.results import Table


def compare(
    log: str,
    /,
    *,
    models: str = "goalrec",
    seeds: int = 3,
    k: Annotated[int, Parameter(name=["-k", "--k"])] = 10,
    trials: int = 0,
    config: Path | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set", negative="")] = None,
    protocol: Literal["auto", "time", "random", "leave-last", "mogcsl"] = "auto",
    share: float = 0.1,
    exclude: Literal["none", "seen", "last"] | None = None,
    refit: bool = True,
    runs: Path | None = None,
    run: RunOptions | None = None,
    reading: LogOptions | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Train several models on one split, beside the recently viewed and the most popular items.

    Parameters
    ----------
    log
        A file, folder or glob.
    models
        Names joined by commas. The others are tested against the first.
    seeds
        How many times each model is trained. --seed draws a random split, and --max-time holds for each fit.
    k
        The length of the lists.
    trials
        First tune every model for this many trials, on the training part.
    config
        A TOML file with a table of settings for each model.
    settings
        One setting of one model, such as mogcsl.width=128. May be repeated.
    protocol
        How the test events are held out. By default by time, where the log has real times. mogcsl is that paper's.
    share
        How much is held out.
    exclude
        Which items of a history are not offered. By default seen ones, where the log has no repeats.
    refit
        After validating, each model learns from its validation events too.
    runs
        A folder for finished runs. The same command resumes from it.
    """
    from goalrec.experiments import comparison
    from goalrec.experiments.settings import merged

    keywords = (run or RunOptions()).keywords()
    keywords["config"] = merged({}, model_settings(config, settings))
    keywords |= {"protocol": protocol, "share": share, "exclude": exclude, "refit": refit, "runs": runs}
    events = (reading or LogOptions()).read(log)
    with resumable(runs):
        found = comparison.compare(events, models, seeds=seeds, k=k, trials=trials, **keywords)
    if as_json:
        print_json(found.model_dump())
    else:
        print_tables(found.tables())


def print_tables(tables: Iterable[Table]) -> None:
    for table in tables:
        print_table(table.header, table.rows, title=table.title)
        print()


@contextmanager
def resumable(folder: Path | None) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        note(f"Interrupted. The same command resumes from {folder}." if folder else "Interrupted.")
        raise SystemExit(INTERRUPTED) from None
