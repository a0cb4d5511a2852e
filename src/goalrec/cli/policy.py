"""`goalrec policy`: continuous actions in Gymnasium environments."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

from goalrec.cli.fit import INTERRUPTED
from goalrec.cli.output import JsonFlag, note, print_json, print_table
from goalrec.cli.run_options import RunOptions, model_settings
from goalrec.errors import GoalrecError
from goalrec.files import check_output

if TYPE_CHECKING:
    from goalrec.policies import Arena, LearnedPolicy, Policy

app = App(name="policy", help="Train, collect from and fine-tune policies in Gymnasium environments.")

Env = Annotated[str, Parameter(help="A Gymnasium id, such as goalrec/VirtualTaobao-v0, or module:id for your own.")]
EnvOptions = Annotated[
    list[str] | None,
    Parameter(name="--env-option", negative="", help="An argument of the environment, such as weights=FOLDER."),
]
Output = Annotated[Path, Parameter(name=["--output", "-o"], help="The file to write.")]
ConfigFile = Annotated[Path | None, Parameter(help="A TOML file of settings.")]
Settings = Annotated[
    list[str] | None, Parameter(name="--set", negative="", help="One setting, such as updates=500. May be repeated.")
]
Target = Annotated[
    list[float] | None,
    Parameter(negative="", help="The return to ask for, once for each objective. By default the best in its data."),
]
LEARNING_COPIES = 64


@app.command(sort_key=0)
def expert(
    env: Env,
    /,
    *,
    output: Output,
    algorithm: str = "ddpg",
    env_options: EnvOptions = None,
    config: ConfigFile = None,
    settings: Settings = None,
    seed: int = 0,
    quiet: Annotated[bool, Parameter(negative="")] = False,
) -> None:
    """Train an agent online with Stable-Baselines3, and keep its best snapshot.

    Parameters
    ----------
    algorithm
        ddpg, sac or td3.
    quiet
        Show no progress.
    """
    from goalrec.policies import train_expert

    check_output(output)
    chosen = model_settings(config, settings)
    with _arena(env, env_options, LEARNING_COPIES) as arena:
        _save(train_expert(arena, algorithm, config=chosen, seed=seed, progress=not quiet), output)


@app.command(sort_key=1)
def collect(
    env: Env,
    /,
    *players: str,
    output: Output,
    episodes: int = 10_000,
    share: Annotated[list[float] | None, Parameter(negative="")] = None,
    noise: float = 0.0,
    env_options: EnvOptions = None,
    seed: int = 0,
    as_json: JsonFlag = False,
) -> None:
    """Play, and write the trajectories as Parquet.

    Parameters
    ----------
    players
        Policy files, or the word random. Each episode is played by one of them.
    share
        A player's share of the episodes, once for each. By default they are equal.
    noise
        Gaussian noise on every action, as a share of half the action range.
    """
    from goalrec import policies
    from goalrec.evaluation.play import summarise

    check_output(output, *players)
    with _arena(env, env_options, episodes) as arena:
        mixture = policies.Mixture([_player(name, arena) for name in players], share)
        played = policies.collect(policies.Noisy(mixture, noise, arena.action_bounds), arena, episodes, seed)
    played.save(output)
    _show(summarise(played, arena.page_size), as_json)
    note(f"Saved {output}.")


@app.command(sort_key=2)
def fit(
    trajectories: Path,
    /,
    *,
    output: Output,
    model: str = "cdt4rec",
    config: ConfigFile = None,
    settings: Settings = None,
    run: RunOptions | None = None,
) -> None:
    """Learn a policy offline.

    Parameters
    ----------
    trajectories
        A Parquet file with the columns episode, observation, action and reward.
    model
        cdt4rec, dt, or bc for behaviour cloning.
    """
    from goalrec.policies import Trajectories, fit_policy

    check_output(output, trajectories)
    keywords = (run or RunOptions()).keywords() | {"config": model_settings(config, settings)}
    _save(fit_policy(Trajectories.load(trajectories), model, **keywords), output)


@app.command(sort_key=3)
def fine_tune(
    env: Env,
    policy: Path,
    /,
    *,
    output: Output,
    trajectories: Path | None = None,
    env_options: EnvOptions = None,
    config: ConfigFile = None,
    settings: Settings = None,
    run: RunOptions | None = None,
) -> None:
    """Let a cdt4rec or dt policy go on learning online.

    Parameters
    ----------
    policy
        The policy file to start from.
    trajectories
        Its offline data, which it then learns from beside the new episodes.
    """
    from goalrec import policies

    check_output(output, policy, *filter(None, [trajectories]))
    keywords: dict[str, Any] = (run or RunOptions()).keywords() | {"config": model_settings(config, settings)}
    start, data = policies.load_policy(policy), policies.Trajectories.load(trajectories) if trajectories else None
    with _arena(env, env_options) as arena:
        _save(policies.fine_tune(start, arena, data, **keywords), output)


@app.command(sort_key=4)
def evaluate(
    env: Env,
    policy: str,
    /,
    *,
    episodes: int = 1000,
    target: Target = None,
    env_options: EnvOptions = None,
    seed: int = 0,
    as_json: JsonFlag = False,
) -> None:
    """Play a policy, and show its mean return and, in Virtual-Taobao, its CTR.

    Parameters
    ----------
    policy
        A policy file, or the word random.
    """
    from goalrec.policies import evaluate_policy

    with _arena(env, env_options, episodes) as arena:
        _show(evaluate_policy(_player(policy, arena, target), arena, episodes, seed), as_json)


def _arena(env: str, options: list[str] | None, most_copies: int = 512) -> closing[Arena]:
    from goalrec.policies import Arena

    for option in options or []:
        if "=" not in option:
            raise GoalrecError(f"--env-option takes name=value, such as weights=FOLDER, not {option!r}.")
    return closing(Arena(env, max(1, min(most_copies, 512)), **model_settings(None, options)))


def _player(name: str, arena: Arena, target: list[float] | None = None) -> Policy:
    from goalrec.policies import Uniform, load_policy

    if name == "random":
        if target:
            raise GoalrecError("Random actions take no --target. Leave it out.")
        return Uniform(arena.action_bounds)
    policy = load_policy(name)
    return policy.aiming_at(target) if target else policy


def _save(policy: LearnedPolicy, output: Path) -> None:
    policy.save(output)
    if policy.interrupted:
        note(f"Interrupted. Saved the policy so far to {output}.")
        sys.exit(INTERRUPTED)
    note(f"Saved {output}.")


def _show(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(summary)
        return
    returns = zip(summary["return"], summary["standard_error"], strict=True)
    cells = {
        "Episodes": f"{summary['episodes']:,}",
        "Steps": f"{summary['steps']:,}",
        "Return ±standard error": ", ".join(f"{mean:.4g} ±{error:.2g}" for mean, error in returns),
    }
    if "ctr" in summary:
        cells["CTR"] = f"{summary['ctr']:.3f}"
    print_table(list(cells), [list(cells.values())])
