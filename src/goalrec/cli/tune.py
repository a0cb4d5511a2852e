"""`goalrec tune`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from goalrec.cli.fit import INTERRUPTED
from goalrec.cli.log_options import LogOptions
from goalrec.cli.output import JsonFlag, note, print_json, print_table
from goalrec.cli.run_options import RunOptions, model_settings, seconds
from goalrec.errors import GoalrecError
from goalrec.files import check_output

if TYPE_CHECKING:
    from goalrec.experiments.tuning import Trial, Tuning

TRIALS_SHOWN = 10


def tune(
    log: str,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])] = Path("tuned.toml"),
    model: str = "goalrec",
    trials: int | None = None,
    trial_time: str | None = None,
    target: str | None = None,
    space: Path | None = None,
    config: Path | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set", negative="")] = None,
    validation: Literal["auto", "time", "random", "leave-last"] = "auto",
    study: Path | None = None,
    run: RunOptions | None = None,
    reading: LogOptions | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Search for a model's best settings on validation events, and write them for `goalrec fit --config`.

    Parameters
    ----------
    log
        A file, folder or glob.
    output
        The TOML file to write.
    model
        Any model that fit takes.
    trials
        How many to run. By default 20, or as many as --max-time allows.
    trial_time
        A time budget for each trial. --max-time is for all of them together.
    target
        Maximise the NDCG of one objective, of "all" or of "new items". By default, a blend.
    space
        A TOML file of the values to search, in place of the usual ones.
    config
        A TOML file of settings to hold fixed.
    settings
        One setting to hold fixed, such as width=128. May be repeated.
    validation
        How events are held out. By default by time, where the log has real times.
    study
        The file of finished trials, from which the same command resumes. By default beside the output.
    """
    from goalrec.experiments import tuning

    inputs = [log, *(str(path) for path in (space, config) if path)]
    check_output(output, *inputs)
    study = check_output(study or output.with_suffix(".trials.json"), *inputs)
    if study.resolve() == output.resolve():
        raise GoalrecError("--study and --output name the same file. Give each its own.")
    keywords, fixed = (run or RunOptions()).keywords(), model_settings(config, settings)
    tuning.toml_value(fixed)  # Fail before the search on what could not be written after it.
    show_progress = keywords.pop("progress")
    result = tuning.tune(
        (reading or LogOptions()).read(log),
        model,
        trials=trials,
        trial_time=None if trial_time is None else seconds(trial_time),
        config=fixed,
        space=None if space is None else model_settings(space, None),
        target=target,
        validation=validation,
        study=study,
        on_trial=note_trial if show_progress else None,
        **keywords,
    )
    result.save_config(output)
    if as_json:
        print_json(result.model_dump(mode="json") | {"best": result.best.number, "settings": result.settings})
    else:
        show_trials(result)
    if result.trials[0].cut_by is not None:
        note(
            "--max-time ended the first trial. Allow several times as long as `goalrec fit` takes, or set --trial-time."
        )
    elif result.best.number == 0:
        note("No trial beat the defaults." if len(result.trials) > 1 else "Only the defaults were tried.")
    note(f"Saved {output}, for `goalrec fit --model {model} --config {output}`.")
    if result.interrupted:
        note("Interrupted. The same command resumes.")
        sys.exit(INTERRUPTED)


def percent(trial: Trial) -> str:
    return "failed" if trial.score is None else f"{100 * trial.score:.2f}"


def note_trial(tuning: Tuning) -> None:
    trial = tuning.trials[-1]
    note(
        f"Trial {trial.number}: {trial.failure or percent(trial)} in {trial.seconds:.0f} s, best {percent(tuning.best)}"
    )


def show_trials(tuning: Tuning) -> None:
    ranked = sorted(tuning.trials, key=lambda trial: -(trial.score or 0))
    rows = (
        [trial.number or "defaults", percent(trial), f"{trial.seconds:.0f}"]
        + [(tuning.defaults | trial.settings)[name] for name in tuning.space]
        for place, trial in enumerate(ranked)
        if place < TRIALS_SHOWN or trial.number == 0
    )
    title = f"Validation NDCG@10 in percent ({tuning.target or 'objectives and new items'}). Trials: {len(ranked)}."
    print_table(["Trial", "NDCG", "Seconds", *tuning.space], rows, title)
