"""`goalrec recommend`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import goalrec
from goalrec.cli.log_options import LogOptions
from goalrec.cli.output import JsonFlag, note, print_json, print_table
from goalrec.cli.request_options import RequestOptions
from goalrec.errors import GoalrecError
from goalrec.files import check_output

if TYPE_CHECKING:
    from goalrec.inference.recommender import Recommendation, Recommender


def recommend(
    model: Path,
    /,
    *events: str,
    history: str | None = None,
    log: str | None = None,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    similar_to: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    k: Annotated[int, Parameter(name=["-k", "--k"])] = 10,
    explain: Annotated[bool, Parameter(negative="")] = False,
    request: RequestOptions | None = None,
    reading: LogOptions | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Recommend items to follow a history, or each session of a log.

    Parameters
    ----------
    model
        A model file.
    events
        The history, oldest first: ITEM or ITEM:EVENT.
    history
        The history as JSON, for times and for ids that ITEM:EVENT cannot spell.
    log
        A file, folder or glob. Each of its sessions is a history.
    output
        With --log: the .parquet or .csv file to write.
    similar_to
        In place of a history: list the items most like this one.
    k
        The length of the list.
    explain
        Show each item's estimated rewards, or the path that led to it.
    """
    if bool(events) + sum(source is not None for source in (history, log, similar_to)) > 1:
        raise GoalrecError("Give only one of a history as arguments, --history, --log and --similar-to.")
    options = (request or RequestOptions()).keywords()
    if log is not None:
        rows = write_for_log(model, log, output, reading or LogOptions(), k, options | {"explain": explain})
        if as_json:
            print_json({"output": str(output), "rows": rows})
        return
    if output is not None or reading is not None:
        raise GoalrecError("--output and the options for reading a log go with --log. Give one, or leave them out.")
    loaded = goalrec.load(model)
    if similar_to is not None:
        found = similar(loaded, similar_to, k, options | {"explain": explain or None})
    else:
        parsed = [shorthand(loaded, text) for text in events] if history is None else from_json(history)
        found = loaded.recommend(parsed, k, explain=explain, **options)
    if as_json:
        print_json({"items": [{key: v for key, v in asdict(one).items() if v is not None} for one in found]})
    else:
        show_list(loaded, found)


def write_for_log(
    model: Path, log: str, output: Path | None, reading: LogOptions, k: int, options: dict[str, Any]
) -> int:
    if output is None:
        raise GoalrecError("--log needs a file to write, such as -o recs.parquet or -o recs.csv.")
    loaded = goalrec.load(model)
    from goalrec.inference.batch import output_format, write_recommendations

    output_format(check_output(output, model, log))
    loaded.recommend([], k, **options)  # A misspelt option should not have to wait for a large log.
    events = reading.read(log, loaded.manifest.reading)
    rows = write_recommendations(loaded, events, output, k, **options)
    note(f"Wrote {rows:,} recommendations for {events.n_sessions:,} sessions to {output}.")
    return rows


def similar(model: Recommender, item: str, k: int, options: dict[str, Any]) -> list[Recommendation]:
    from goalrec.inference.similar import similar_items

    given = {name: value for name, value in options.items() if value is not None}
    if others := sorted(given.keys() - {"allow", "deny", "where"}):
        raise GoalrecError(f"--similar-to takes --allow, --deny and --where, but no --{others[0].replace('_', '-')}.")
    return similar_items(model, item, k, **given)


def shorthand(model: Recommender, text: str) -> dict[str, str]:
    """`B2:cart` is an event on B2, unless the model knows an item by that whole name."""
    item, colon, event = text.rpartition(":")
    return {"item": item, "event": event} if colon and text not in model.bundle.vocabulary.codes else {"item": text}


def from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise GoalrecError(f'--history takes JSON, such as [{{"item": "A17", "event": "view"}}]: {error}.') from None


def show_list(model: Recommender, found: list[Recommendation], title: str | None = None) -> None:
    columns = {"Item": [one.item for one in found]}
    if model.titles:
        columns["Title"] = [model.titles.get(one.item, "") for one in found]
    columns |= {"Score": [f"{one.score:.3f}" for one in found], "Seen": ["yes" if one.seen else "" for one in found]}
    if any(one.estimates for one in found):
        columns |= {name: [f"{(one.estimates or {})[name]:.3f}" for one in found] for name in model.objectives}
    if any(one.reason for one in found):
        columns["Reason"] = [" ".join(one.reason or []) for one in found]
    print_table(list(columns), zip(*columns.values(), strict=True), title)
