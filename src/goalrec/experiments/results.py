"""What an experiment found, and its tables as text, Markdown and LaTeX."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"\dag{}",
    "λ": r"$\lambda$",
    "\n": " ",
}


class Table(BaseModel):
    title: str
    header: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        lines = ("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in [self.header, *self.rows])
        return "\n".join([self.title, *lines])

    def markdown(self) -> str:
        header, *rows = (f"| {' | '.join(map(as_markdown, line))} |" for line in [self.header, *self.rows])
        return "\n".join([as_markdown(self.title), "", header, "|---" * len(self.header) + "|", *rows])

    def latex(self) -> str:
        """Needs the package booktabs."""
        header, *rows = (" & ".join(map(as_latex, line)) + r" \\" for line in [self.header, *self.rows])
        columns = "l" + "r" * (len(self.header) - 1)
        opening = [r"\begin{table}", rf"\caption{{{as_latex(self.title)}}}", rf"\begin{{tabular}}{{{columns}}}"]
        closing = [r"\bottomrule", r"\end{tabular}", r"\end{table}"]
        return "\n".join([*opening, r"\toprule", header, r"\midrule", *rows, *closing])


class Curve(BaseModel):
    label: str
    x: list[float] | list[str]
    """Numbers make a line with a band; names make a row of dots with bars."""
    mean: list[float]
    deviation: list[float]

    @classmethod
    def over_seeds(cls, label: str, x: Sequence[Any], values: ArrayLike) -> Curve:
        """`values` is [seeds, len(x)]."""
        mean = np.asarray(values, float).mean(0)
        return cls(label=label, x=list(x), mean=mean.tolist(), deviation=deviation(values).tolist())


class Panel(BaseModel):
    title: str = ""
    x_label: str = ""
    y_label: str
    curves: list[Curve]
    log_x: bool = False


class Results(BaseModel):
    tables: list[Table]
    plots: dict[str, list[Panel]] = {}
    """Each is one image. Its name ends the file's name; the only plot of a study may have an empty one."""
    notes: list[str] = []
    figures: dict[str, Any] = {}
    """The unrounded numbers of every seed, as JSON."""


def deviation(values: ArrayLike) -> np.ndarray:
    """The sample standard deviation along the first axis, and zero for a single value."""
    values = np.asarray(values, float)
    return values.std(0, ddof=min(1, len(values) - 1))


def spread(values: ArrayLike, scale: float = 100, digits: int = 2) -> str:
    """The cell `mean ±deviation` for one figure of each seed; by default in percent."""
    scaled = scale * np.asarray(values, float)
    return f"{scaled.mean():.{digits}f}" + (f" ±{deviation(scaled):.{digits}f}" if len(scaled) > 1 else "")


def as_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", " ".join(text.split()))


def as_latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))
