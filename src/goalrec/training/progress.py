"""The progress of a stage, on standard error."""

from types import TracebackType

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


class ProgressBar:
    """A live bar in a terminal, and a line for each round in a log file."""

    def __init__(self, name: str, shown: bool | None) -> None:
        self._name = name
        self._console = Console(stderr=True, markup=False, highlight=False)
        live = self._console.is_terminal
        self._lines = bool(shown) and not live
        columns = (TextColumn(name), BarColumn(20), TextColumn("{task.description}"), TimeElapsedColumn())
        self._bar = Progress(*columns, console=self._console, disable=shown is False or not live, refresh_per_second=4)
        self._task = self._bar.add_task("", total=1.0)

    def __enter__(self) -> ProgressBar:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, at: TracebackType | None) -> None:
        if not self._bar.disable:
            self._bar.update(self._task, completed=1.0)
            self._bar.stop()

    def advance(self, share: float) -> None:
        self._bar.update(self._task, completed=min(share, 0.999))

    def describe(self, text: str) -> None:
        self._bar.update(self._task, description=text)
        if self._lines:
            self._console.print(f"{self._name}: {text}")
