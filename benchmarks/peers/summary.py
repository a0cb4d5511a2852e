"""The tables and the plot of a finished bench."""

import math
import re
from itertools import pairwise
from pathlib import Path

from matplotlib.figure import Figure

GOAL = 0.17
START, END = "<!-- make bench writes from here -->", "<!-- to here -->"
PLOT = "time-to-quality.png"


def points(jobs: list[dict]) -> list[tuple[float, float]]:
    return sorted((point["seconds"], point["ndcg"]["new items"]) for job in jobs for point in job["result"]["curve"])


def time_to_goal(jobs: list[dict]) -> float:
    """A peer's is interpolated between its checks; goalrec's is that of a whole fit that got there."""
    curve = points(jobs)
    for (before, low), (after, high) in pairwise([curve[0], *curve]):
        if high >= GOAL:
            exact = jobs[0]["library"] == "goalrec" or low >= GOAL
            return after if exact else before + (after - before) * (GOAL - low) / (high - low)
    return math.inf


def curves(jobs: list[dict]) -> dict[str, list[dict]]:
    """Each peer's best run, and all of goalrec's."""
    runs = by_library(jobs, "race")
    return {
        title: own if title == "goalrec" else [min(own, key=lambda job: (time_to_goal([job]), -points([job])[-1][1]))]
        for title, own in runs.items()
    }


def by_library(jobs: list[dict], contest: str) -> dict[str, list[dict]]:
    found: dict[str, list[dict]] = {}
    for job in sorted(jobs, key=lambda job: job["library"] != "goalrec"):
        if job["contest"] == contest:
            found.setdefault(job["title"], []).append(job)
    return found


def row(label: str, values: dict[str, float], form: str, smaller_wins: bool = False, **instead: str) -> list[str]:
    """A measure's figures, and how many times better goalrec's is than the best peer's."""
    peers = [value for title, value in values.items() if title != "goalrec"]
    lead = ""
    if peers and "goalrec" in values:
        lead = f"{min(peers) / values['goalrec'] if smaller_wins else values['goalrec'] / max(peers):.2f}×"
    return [label, *(instead.get(title) or format(value, form) for title, value in values.items()), lead]


def table(jobs: list[dict]) -> str:
    rows, note = [], ""
    if speeds := by_library(jobs, "speed"):
        for label, key, best, form in (
            ("Training, events a second", "events a second", max, ",.0f"),
            ("One request, ms", "request ms", min, ".2f"),
            ("Batch, histories a second", "histories a second", max, ",.0f"),
        ):
            values = {title: best(job["result"][key] for job in own) for title, own in speeds.items()}
            rows.append(row(label, values, form, best is min))
        if "goalrec" in speeds:
            bare = min(job["result"]["NumPy ms"] for job in speeds["goalrec"])
            note = f"\n\nA bare NumPy product plus top-k took {bare:.2f} ms."
    if races := curves(jobs):
        times = {title: time_to_goal(own) for title, own in races.items()}
        short = {title: "at {1:.3f} after {0:.0f}".format(*points(races[title])[-1]) for title in races}
        unfinished = {title: text for title, text in short.items() if times[title] == math.inf}
        spent = times | {title: points(races[title])[-1][0] for title in unfinished}
        rows.append(row(f"MovieLens-1M, seconds to NDCG@10 {GOAL}", spent, ".1f", True, **unfinished))
        if unfinished:
            rows[-1][-1] = "" if "goalrec" in unfinished else f"at least {rows[-1][-1]}"
    for data in dict.fromkeys(job["data"] for job in jobs if job["contest"] == "quality"):
        runs = by_library([job for job in jobs if job["data"] == data], "quality")
        checks = {
            title: [point["ndcg"] for job in own for point in job["result"]["curve"]] for title, own in runs.items()
        }
        for group in sorted(next(iter(checks.values()))[0]):
            values = {title: 100 * max(check[group] for check in own) for title, own in checks.items()}
            rows.append(row(f"{Path(data).stem}, NDCG@10 on {group}", values, ".1f"))
    header = ["Measure", *by_library(jobs, jobs[0]["contest"]), "Against the best peer"]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows]) + note


def plot(races: dict[str, list[dict]], path: Path) -> None:
    figure = Figure((6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for title, own in races.items():
        axes.plot(*zip(*points(own), strict=True), marker="o", markersize=4, label=title)
    axes.axhline(GOAL, color="grey", linestyle=":")
    axes.set(xscale="log", xlabel="Seconds", ylabel="NDCG@10", title="MovieLens-1M, each user's last item")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def write(jobs: list[dict], docs: Path | None, folder: Path) -> None:
    print(text := table(jobs))
    if races := curves(jobs):
        plot(races, (docs / "images" if docs else folder) / PLOT)
    if docs:
        page = docs / "performance.md"
        page.write_text(re.sub(f"(?s){START}.*{END}", lambda _: f"{START}\n{text}\n{END}", page.read_text()))
