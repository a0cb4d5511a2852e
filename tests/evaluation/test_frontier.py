import numpy as np
import pyarrow as pa
import pytest

import goalrec
from goalrec import GoalrecError

COLOURS = ("red", "blue")


def colour_log(sessions, seed, picky=True):
    """Everyone views bait the most. A picky visitor buys only items of the colour of the door they came in by."""
    rng, rows = np.random.default_rng(seed), []
    for session in range(sessions):
        colour = COLOURS[rng.integers(2)]
        events = [(f"door-{colour}", "view")]
        for kind in rng.choice(["bait", *COLOURS], 4, p=[0.5, 0.25, 0.25]):
            events.append((f"{kind}-{rng.integers(10)}", "view"))
            if rng.random() < (0.6 * (kind == colour) if picky else 0.15):
                events.append((events[-1][0], "purchase"))
        rows += [{"session": f"{seed}-{session}", "item": item, "event": event} for item, event in events]
    return goalrec.read_log(pa.Table.from_pylist(rows))


@pytest.fixture(scope="module")
def model():
    return goalrec.fit(colour_log(2500, seed=0))


@pytest.mark.xdist_group("colours")
class TestPickyVisitors:
    def test_the_dial_leads_each_visitor_to_what_they_would_buy(self, model):
        def share(weight):
            prefer = {"view": 1 - weight, "purchase": weight}
            lists = [model.recommend([f"door-{colour}"], 8, prefer=prefer, exclude="seen") for colour in COLOURS]
            return np.mean([one.item.startswith(c) for c, found in zip(COLOURS, lists, strict=True) for one in found])

        shares = [share(weight) for weight in (0, 0.25, 0.5, 0.75, 1)]
        assert shares == sorted(shares)
        assert shares[0] < 0.2
        assert shares[-1] == 1

    def test_the_frontier_finds_the_trade_off_and_the_dial_beats_reranking(self, model):
        found = goalrec.frontier(model, colour_log(500, seed=1))
        best = found.pick(max_loss=1)
        assert best.later_change.low > 0 > best.base_change.high
        assert best.later.low > max(s.later.high for s in found.settings if s.method == "rerank")
        assert best.label in found.verdict
        assert found.pick(max_loss=0.01).base.value >= 0.99 * found.settings[0].base.value > best.base.value

    def test_the_frontier_says_when_there_is_no_trade_off(self, model):
        assert "no real trade-off" in goalrec.frontier(model, colour_log(500, seed=1, picky=False)).verdict
        with pytest.raises(GoalrecError, match="Too few targets"):
            goalrec.frontier(model, colour_log(10, seed=1))

    def test_a_gain_that_only_reranking_makes_is_still_a_trade_off(self, model):
        found = goalrec.frontier(model, colour_log(500, seed=1))
        for setting in found.settings:
            setting.later_p_value = 1 if setting.method == "dial" else setting.later_p_value
        assert found.verdict.startswith("Only reranking gains by more than chance. At rerank")

    def test_estimates_are_calibrated(self, model):
        fifths = model.manifest.calibration["purchase"]
        assert [part["estimated"] for part in fifths] == pytest.approx([part["observed"] for part in fifths], abs=0.12)
        assert fifths[-1]["observed"] > 0.5
