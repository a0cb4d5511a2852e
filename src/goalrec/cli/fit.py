"""`goalrec fit`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import goalrec
from goalrec.cli.log_options import LogOptions
from goalrec.cli.output import JsonFlag, note, print_json, print_table
from goalrec.cli.run_options import RunOptions, model_settings
from goalrec.files import check_output

if TYPE_CHECKING:
    from goalrec.inference.recommender import Recommender

INTERRUPTED = 130


def fit(
    log: str,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    model: str = "goalrec",
    config: Path | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set", negative="")] = None,
    validation: Literal["auto", "time", "random", "leave-last"] = "auto",
    refit: bool = True,
    checkpoint: Path | None = None,
    run: RunOptions | None = None,
    reading: LogOptions | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Train a model on a log, and show how it did on held-out events.

    Parameters
    ----------
    log
        A file, folder or glob.
    output
        The model file to write.
    model
        goalrec, mogcsl, recent, popular, cooccurrence, or another of docs/models.md.
    config
        A TOML file of the model's settings.
    settings
        One setting, such as width=128. May be repeated.
    validation
        How events are held out. By default by time, where the log has real times.
    refit
        After validating, learn from the held-out events too.
    checkpoint
        A folder for checkpoints. The same command resumes from them.
    """
    leads = os.environ.get("RANK", "0") == "0" or "TORCHELASTIC_RUN_ID" not in os.environ
    if leads:  # Under torchrun, only the first process writes.
        check_output(output, log)
    keywords: dict[str, Any] = (run or RunOptions()).keywords() | {"config": model_settings(config, settings)}
    events = (reading or LogOptions()).read(log)
    if leads and keywords["progress"]:
        note(repr(events))
    fitted = goalrec.fit(events, model, validation=validation, refit=refit, checkpoint=checkpoint, **keywords)
    if not leads:
        return
    fitted.save(output)
    show_validation(fitted, as_json)
    if fitted.manifest.interrupted:
        note(f"Interrupted. Saved the best model so far to {output}.")
        sys.exit(INTERRUPTED)
    note(f"Saved {output}.")


def show_validation(model: Recommender, as_json: bool) -> None:
    from goalrec.evaluation.evaluate import Report

    report = Report.model_validate(model.manifest.validation)
    if as_json:
        print_json(report.model_dump())
    else:
        print_table(*report.table(), title=f"Validation. {report.title}")
