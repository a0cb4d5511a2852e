"""Which settings of a model are searched, over what values, and which to try next."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, model_validator

from goalrec.errors import GoalrecError, parse_options
from goalrec.inference.model_file import Manifest
from goalrec.models import network_type

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

RANDOM_TRIALS = 5
"""Trials before the sampler starts to learn from the results."""
DRAWS = 40
SIGNIFICANT_DIGITS = 3


class Range(BaseModel):
    """The values between two bounds; whole numbers if both bounds are."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 on a log scale")
        return self


Space = dict[str, Range | list[Any]]


def parse_space(space: Mapping[str, Any]) -> Space:
    """Each setting has a list of choices, or a mapping with `low`, `high` and optionally `log`."""
    parsed: Space = {}
    for name, values in space.items():
        if isinstance(values, Mapping):
            parsed[name] = parse_options(Range, values, f"bound of {name}")
        elif isinstance(values, list | tuple) and values:
            parsed[name] = list(values)
        else:
            examples = "[32, 64] or {low = 0.001, high = 0.1, log = true}"
            raise GoalrecError(f"The values to search for {name!r} are written as {examples}, not {values!r}.")
    return parsed


def usual_space(defaults: Manifest) -> Space:
    """The settings that most models share, around the values that suited this data, and the model's `search_space`."""
    config, space = defaults.config, dict[str, Any]()
    if not config:
        return {}
    if defaults.training:
        rate = config["learning_rate"]
        space["learning_rate"] = {"low": rate / 4, "high": rate * 4, "log": True}
        space["weight_decay"] = sorted({0.0, 0.01, 0.1, 0.3, config["weight_decay"]})
    if "dropout" in config:
        space["dropout"] = {"low": 0.0, "high": max(0.6, config["dropout"])}
    if "blocks" in config:
        space["blocks"] = sorted({max(1, config["blocks"] + step) for step in (-1, 0, 1)})
    for name in ("width", "context"):
        if name in config:
            space[name] = sorted({max(1, config[name] // 2), config[name], 2 * config[name]})
    return parse_space(space | getattr(network_type(defaults.model).config_type, "search_space", {}))


def proposals(space: Space, results: Sequence[tuple[Mapping[str, Any], float]], seed: int) -> Iterator[dict[str, Any]]:
    """Settings to try, by Optuna's TPE. They depend on the arguments alone, so a resumed search takes the same path."""
    import optuna

    distributions = {name: _distribution(values) for name, values in space.items()}
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        direction="maximize", sampler=optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
    )
    optuna.logging.set_verbosity(verbosity)
    for settings, score in results:
        if (point := _point(space, settings)) is not None:
            study.add_trial(optuna.trial.create_trial(params=point, distributions=distributions, value=score))
    for draw in range(DRAWS):
        if draw == DRAWS // 4:  # The sampler keeps offering what the caller has already tried.
            study.sampler = optuna.samplers.RandomSampler(seed)
        point = study.ask(distributions).params
        yield {name: _value(values, point[name]) for name, values in space.items()}


def _distribution(values: Range | list[Any]) -> BaseDistribution:
    from optuna import distributions

    if isinstance(values, list):  # By place, since a choice may itself be a list.
        return distributions.CategoricalDistribution(range(len(values)))
    if isinstance(values.low, int) and isinstance(values.high, int):
        return distributions.IntDistribution(values.low, values.high, values.log)
    return distributions.FloatDistribution(values.low, values.high, values.log)


def _point(space: Space, settings: Mapping[str, Any]) -> dict[str, Any] | None:
    """Settings as the sampler knows them, or None if they lie outside the space."""
    point: dict[str, Any] = {}
    for name, values in space.items():
        value = settings[name]
        if isinstance(values, list) and value in values:
            point[name] = values.index(value)
        elif isinstance(values, Range) and isinstance(value, int | float) and values.low <= value <= values.high:
            point[name] = value
        else:
            return None
    return point


def _value(values: Range | list[Any], drawn: Any) -> Any:
    if isinstance(values, list):
        return values[drawn]
    if isinstance(drawn, int):
        return drawn
    return min(max(float(f"{drawn:.{SIGNIFICANT_DIGITS}g}"), values.low), values.high)
