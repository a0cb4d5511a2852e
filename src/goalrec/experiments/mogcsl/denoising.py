"""Whether a vector goal lets a classifier ignore noisy labels (Appendix B.2, Table 3)."""

import importlib.util
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from goalrec.errors import GoalrecError
from goalrec.experiments.mogcsl.setting import published
from goalrec.experiments.results import Curve, Panel, Results, Table, spread
from goalrec.experiments.runs import Record
from goalrec.experiments.study import Study, Work
from goalrec.inference.runtime import usable_cores

STATE_WIDTH, GOAL_WIDTH = 50, 5
ACTIONS = STATE_WIDTH + 1
CONSTANT = "constant guess"
GOALS_READ = {"xgboost-s": 0, "xgboost-ug": 1, "xgboost-mg": GOAL_WIDTH}
COLUMNS = {
    "true_accuracy": ("Accuracy, true (%)", 100, 2),
    "true_log_loss": ("Log-loss, true", 1, 3),
    "logged_accuracy": ("Accuracy, logged (%)", 100, 2),
    "logged_log_loss": ("Log-loss, logged", 1, 3),
}
"""The heading, scale and digits of each figure."""


class Sample(NamedTuple):
    states: np.ndarray
    goals: np.ndarray
    true: np.ndarray
    logged: np.ndarray

    @classmethod
    def draw(cls, size: int, rng: np.random.Generator) -> Sample:
        """Eq. 20: the action counts the state's positive coordinates, and is logged at random if any goal is low."""
        states, goals = rng.standard_normal((size, STATE_WIDTH)), rng.standard_normal((size, GOAL_WIDTH))
        true = (states > 0).sum(1)
        return cls(states, goals, true, np.where((goals > -1).all(1), true, rng.integers(1, ACTIONS, size)))


class Denoising(Study):
    sizes: list[Annotated[int, Field(ge=100)]] = Field(min_length=1)
    """Numbers of training examples. A tenth as many again decide when boosting stops."""
    test_size: int = Field(ge=1)
    rounds: int = Field(ge=1)
    booster: dict[str, Any]
    """XGBoost's parameters."""

    def run(self, work: Work) -> Results:
        if importlib.util.find_spec("xgboost") is None:
            raise GoalrecError("This study needs XGBoost. Install the `studies` extra: pip install '.[studies]'.")
        if work.source is not None:
            raise GoalrecError("This study generates its own data. Give nothing after its name.")
        variants, shared = [CONSTANT, *GOALS_READ], self.model_dump(exclude={"title", "seeds", "sizes"})

        def once(variant: str, size: int, seed: int) -> Record:
            key = shared | {"study": "denoising", "variant": variant, "size": size, "seed": seed}
            return work.runs.once(
                f"{variant}, {size:,} examples, seed {seed}", key, partial(self.score, variant, size, seed)
            )

        runs = [[[once(v, size, seed) for v in variants] for size in self.sizes] for seed in range(self.seeds)]
        # [seeds, sizes, variants] each
        figures = {
            name: np.array([[[run[name] for run in size] for size in seed] for seed in runs]) for name in COLUMNS
        }
        rows = [
            [f"{size:,}", variant, *(spread(figures[name][:, s, v], *form[1:]) for name, form in COLUMNS.items())]
            for s, size in enumerate(self.sizes)
            for v, variant in enumerate(variants)
        ]
        panels = [
            Panel(
                x_label="Training examples",
                y_label=heading,
                log_x=True,
                curves=[
                    Curve.over_seeds(variant, self.sizes, scale * figures[name][:, :, v])
                    for v, variant in enumerate(variants)
                ],
            )
            for name, (heading, scale, _) in list(COLUMNS.items())[:2]
        ]
        title = "Every goal set to 1, scored against the true and the logged actions; mean ±deviation over seeds."
        theirs = (f"{name} {accuracy}% and {loss}" for name, (accuracy, loss) in published()["denoising"].items())
        return Results(
            tables=[
                Table(title=title, header=["Examples", "Model", *(form[0] for form in COLUMNS.values())], rows=rows)
            ],
            plots={"": panels},
            notes=[f"The paper, from this generator at a size that it does not give: {'; '.join(theirs)}."],
            figures={"axes": ["seed", "size", variants]} | {name: values.tolist() for name, values in figures.items()},
        )

    def score(self, variant: str, size: int, seed: int) -> Record:
        rng = np.random.default_rng(seed)
        test, train, held_out = (Sample.draw(count, rng) for count in (self.test_size, size, size // 10))
        counts = np.bincount(train.logged, minlength=ACTIONS) + 1
        chances = np.tile(counts / counts.sum(), (self.test_size, 1))
        if variant != CONSTANT:
            chances = self.boosted(GOALS_READ[variant], train, held_out, test._replace(goals=np.ones_like(test.goals)))
        record = {}
        for name, actions in (("true", test.true), ("logged", test.logged)):
            record[f"{name}_accuracy"] = float((chances.argmax(1) == actions).mean())
            record[f"{name}_log_loss"] = float(-np.log(chances[np.arange(len(actions)), actions].clip(1e-15)).mean())
        return record

    def boosted(self, goals_read: int, train: Sample, held_out: Sample, test: Sample) -> np.ndarray:
        """[test examples, actions] Probabilities."""
        import xgboost

        learning, stopping, asked = (
            xgboost.DMatrix(np.hstack([sample.states, sample.goals[:, :goals_read]]), sample.logged)
            for sample in (train, held_out, test)
        )
        settings = {"objective": "multi:softprob", "num_class": ACTIONS, "nthread": usable_cores()} | self.booster
        watching: dict[str, Any] = {
            "evals": [(stopping, "stopping")],
            "early_stopping_rounds": 2,
            "verbose_eval": False,
        }
        booster = xgboost.train(settings, learning, self.rounds, **watching)
        return booster.predict(asked, iteration_range=(0, booster.best_iteration + 1))
