import itertools
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goalrec import GoalrecError, read_log
from goalrec.data.ordering import stable_order
from goalrec.data.reading import codebook
from goalrec.data.reading.sessions import attribute
from tests.data.reading.samples import START, dropped, events, items_by_session, micros

small = st.integers(0, 3)


@given(st.lists(st.tuples(small, st.integers(-(2**63), 2**63 - 1) | small), min_size=1))
def test_stable_order_is_lexsort(rows):
    first, second = np.array(rows, np.int64).T
    assert stable_order(first.astype(np.int16), second).tolist() == np.lexsort((second, first)).tolist()


@given(st.lists(st.lists(st.none() | st.text("ab", max_size=2)), min_size=1))
def test_codes_follow_first_appearance_across_batches(batches):
    book = codebook.Codebook()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(codebook, "MERGED_AFTER", 2)
        for batch in batches:
            book.add(pa.array(batch, pa.string()))
    codes, texts = book.finish()
    cells = list(itertools.chain(*batches))
    assert texts.to_pylist() == [text for text in dict.fromkeys(cells) if text is not None]
    assert [None if code < 0 else texts[code].as_py() for code in codes] == cells


@settings(max_examples=25)
@given(st.lists(st.tuples(small, small, st.integers(0, 9), st.sampled_from(["view", "cart"])), min_size=1))
def test_order_cuts_and_duplicates_match_a_plain_loop(drawn):
    rows = [(str(user), str(item), START + timedelta(minutes=10 * step), event) for user, item, step, event in drawn]
    log = read_log([dict(zip(("user", "item", "time", "event"), row, strict=True)) for row in rows], session_gap="20m")
    expected = []
    for user in dict.fromkeys(row[0] for row in rows):
        own = sorted((row for row in dict.fromkeys(rows) if row[0] == user), key=lambda row: row[2])
        for place, row in enumerate(own):
            if not place or row[2] - own[place - 1][2] > timedelta(minutes=20):
                expected.append([])
            expected[-1].append((*row[:2], micros(row[2]), row[3]))
    expected.sort(key=lambda session: session[0][2])
    assert events(log) == list(itertools.chain(*expected))
    assert log.lengths.tolist() == list(map(len, expected))
    assert sum(dropped(log).values()) == len(rows) - len(set(rows))


@given(*[st.lists(st.tuples(small, small, st.integers(0, 9)), min_size=1)] * 2)
def test_attribution_matches_a_plain_loop(visits, orders):
    found = attribute(*np.array(visits + orders).T, placed=np.ones(len(visits), bool), window=4)
    for (user, item, time), row in zip(orders, found, strict=True):
        fitting = [(i == item, t, n) for n, (u, i, t) in enumerate(visits) if u == user and 0 <= time - t <= 4]
        assert row == (max(fitting)[2] if fitting else -1)


def test_without_times_the_file_gives_the_order_and_nothing_is_a_duplicate():
    log = read_log({"user": [2, 1, 2, 2], "item": list("cbaa")})
    assert (items_by_session(log), log.times.tolist(), log.has_clock) == ([["c", "a", "a"], ["b"]], [0, 1, 2, 0], False)


def test_rows_that_differ_anywhere_or_have_only_a_date_are_no_duplicates():
    order = {"session": ["s"] * 3, "item": ["shirt"] * 3, "time": [START] * 3, "size": ["M", "L", "M"]}
    assert [len(read_log(order)), len(read_log(order, duplicates="keep"))] == [2, 3]
    dated = {**order, "time": [START.date()] * 3}
    assert [len(read_log(dated)), len(read_log(dated, duplicates="drop"))] == [3, 2]


def test_session_ids_that_count_a_users_visits_are_split_but_signing_in_is_not():
    frame = {"user": ["u", "v", "u", None, "guest", "v"], "session": [1, 1, 1, 2, 2, 2], "item": list("abcdef")}
    log = read_log(frame)
    assert items_by_session(log) == [["a", "c"], ["b"], ["d", "e", "f"]]
    assert log.session_ids.to_pylist() == ["u:1", "v:1", "2"]
    assert read_log(frame, session="session").n_sessions == 2


CLICKS = """user_id,session_id,item_id,timestamp,event
,s1,a,2026-03-01 10:00,view
u,s1,b,2026-03-01 10:05,view
u,s2,c,2026-03-02 10:00,view
v,s3,a,2026-03-01 11:00,view
"""
ORDERS = "Kunde;sku;order_date;total\nu;a;2026-03-02;9,50\nu;z;2026-03-03;1\nv;a;2026-04-01;5\n"
RETURNS = "customer_id,sku,created_at\nu,a,2026-03-20 08:00\n"
CONFIG = """
source = "clicks.csv"
objectives = { view = ["view"], revenue = "total@purchase", return = ["return"] }

[[join]]
source = "orders.csv"
user = "Kunde"
event_name = "purchase"

[[join]]
source = "return.csv"
attribution_window = "30d"
"""


def test_orders_and_returns_join_the_visit_that_led_to_them(write):
    clicks, orders, returns = write(CLICKS, "clicks.csv"), write(ORDERS, "orders.csv"), write(RETURNS, "return.csv")
    log = read_log(write(CONFIG, "log.toml"))
    assert [(session, item, event) for session, item, _, event in events(log)] == [
        *[("s1", "a", "view"), ("s1", "b", "view"), ("s1", "a", "purchase"), ("s1", "a", "return")],
        *[("s3", "a", "view"), ("s2", "c", "view"), ("s2", "z", "purchase")],
    ]
    assert log.rewards.sum(0).tolist() == [4, 10.5, 1]
    assert dropped(log) == {"no visit in the 7d before": 1}

    assert ".csv" not in str(log.reading)
    assert events(read_log(clicks, join=[orders, returns], **log.reading)) == events(log)
    alone = read_log(clicks, **log.reading)
    assert alone.objectives == log.objectives
    assert "Add them with --join" in alone.report.warnings[0]


def test_joining_needs_shared_ids_and_says_when_few_match(write):
    clicks = write(CLICKS)
    order = {"item": ["a"], "time": [START], "event": ["purchase"]}
    assert "same user ids" in read_log(clicks, join={**order, "user": ["stranger"]}).report.warnings[0]
    with pytest.raises(GoalrecError, match="share neither"):
        read_log({"session": ["s"], **order}, join={**order, "user": ["u"]})
