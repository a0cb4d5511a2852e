import gzip
import zipfile

import numpy as np
import pytest

from goalrec import GoalrecError, read_log
from tests.data.reading.samples import as_text, dropped

SOUND = "session,item,time,event,price\n" + "".join(f"s{n // 5},i{n},{1_700_000_000 + n},view,1\n" for n in range(700))


def test_every_dropped_row_is_counted_with_an_example(write, caplog):
    faulty = {
        "no session": ",i,1700000000,view,1",
        "no item": "s,,1700000000,page_view,1",
        "no time": "s,i,,view,1",
        "a time that cannot be read": "s,i,yesterday,view,1",
        "no event type": "s,i,1700000000, ,1",
        "no number in 'price'": "s,i,1700000000,view,free",
        "more cells than the header has": "s,i,1700000000,view,1,5",
        "an id of over 4,096 bytes": f"s,{'i' * 5000},1700000000,view,1",
        "a blank row": ",,,,",
        "a duplicate": "s0,i0,1700000000,view,1",
    }
    log = read_log(write(SOUND + "\n".join(faulty.values())), objectives=["price"])
    assert dropped(log) == dict.fromkeys(faulty, 1)
    examples = {each.reason: each.example for each in log.report.dropped}
    assert "row 704: session=s, item=i, time=yesterday" in examples["a time that cannot be read"]
    assert "line 708: s,i,1700000000,view,1,5" in examples["more cells than the header has"]
    assert "Dropped 7 of 710 rows as unreadable" in caplog.text


def test_over_one_per_cent_unreadable_is_an_error(write):
    path = write(SOUND + "s,i,yesterday,view,1\n" * 8)
    with pytest.raises(GoalrecError, match=r"8 of 708 rows.*yesterday.*--time-format.*--max-unreadable"):
        read_log(path)
    assert len(read_log(path, max_unreadable=0.02)) == 700


def test_broken_json_lines_are_unreadable(write):
    lines = '{"session": 1, "item": 2}\n' * 3 + '{"session": 1, "it\n'
    with pytest.raises(GoalrecError, match=r"1 of 4 rows.*cannot be parsed"):
        read_log(write(lines, "log.jsonl"))


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("log.csv", "", {}, "is empty"),
        ("log.csv", "session,item\n", {}, "no events: it is empty"),
        ("log.csv", "session,thing\ns,a\n", {}, r"no item column.*'session', 'thing'.*--item"),
        ("log.csv", "item,time\na,1\n", {}, "--session or --user"),
        ("log.csv", "1,2,3\n4,5,6\n", {}, "--columns"),
        ("log.csv", "session,item,price\n" + "s,a,1,5\n" * 30, {}, "more cells than its 3 columns"),
        ("log.csv", "session~item\ns~a\n", {}, "--delimiter"),
        ("log.csv", "session,item,Item\ns,a,b\n", {"item": "ITEM"}, "2 columns named"),
        ("log.csv", as_text(), {"item": "itemd_id"}, "Did you mean 'item_id'"),
        ("log.csv", as_text(), {"sesion": "x"}, "Did you mean 'session'"),
        ("log.csv", as_text(), {"format": "ga5"}, "Did you mean 'ga4'"),
        ("log.csv", as_text(), {"format": "ga4"}, "no ga4 file"),
        ("log.csv", as_text(), {"encoding": "klingon"}, "no such encoding"),
        ("log.csv", as_text(), {"timezone": "Mars/Olympus"}, "Unknown time zone"),
        ("log.csv", as_text(), {"session_gap": 30}, "number and a unit"),
        ("log.csv", as_text(), {"keep_events": "view,purchse"}, "No event has the type 'purchse'"),
        ("log.csv", "user,item,time\nu,a,1\n", {"session_gap": "30m"}, "needs real times"),
        ("log.csv", SOUND + 's,i,1700000000,view,"1\n' + SOUND, {}, "quote on line 702"),
        ("log.csv", "session,item,propensity\n" + "s,a,0.5\n" * 200 + "s,a,high\n", {}, "propensity is no number"),
        ("log.csv", "session,item\n" + "x" * 3_000_000, {}, "over the limit of 2,000,000 bytes"),
        ("log.csv", "session,item" + ",x" * 3000, {}, "the limit is 2,000"),
        ("log.csv.gz", gzip.compress(SOUND.encode())[:-500], {}, "Cannot read"),
        ("log.parquet", b"PAR1 cut short", {}, "Cannot read"),
        ("log.zip", b"PK\x03\x04 cut short", {}, "Cannot unpack"),
        ("log.xlsx", b"no workbook", {}, "Cannot read the workbook"),
        ("log.toml", "source = ", {}, "not TOML"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_mistakes_give_one_clear_message(write, name, content, options, message):
    with pytest.raises(GoalrecError, match=message) as caught:
        read_log(write(content, name), **options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("nowhere.csv", "no file or folder"),
        ("nowhere/*.csv", "No file matches"),
        (7, "type int"),
        (None, "No log"),
    ],
)
def test_missing_sources(source, message):
    with pytest.raises(GoalrecError, match=message):
        read_log(source)


def test_an_address_is_refused_without_showing_its_password():
    with pytest.raises(GoalrecError, match="An address cannot be read") as caught:
        read_log("postgresql://me:secret@localhost/shop")
    assert "secret" not in str(caught.value)


def test_unlike_files_are_not_stacked(write):
    with pytest.raises(GoalrecError, match=r"a\.csv has a time column, and .*b\.csv does not"):
        read_log([write(SOUND, "a.csv"), write("session,item,event\ns,a,view\n", "b.csv")])


def test_limits_on_types_objectives_and_archives(tmp_path, monkeypatch):
    def log_of(types):
        return {"session": np.zeros(types, int), "item": np.zeros(types, int), "event": np.arange(types)}

    with pytest.raises(GoalrecError, match="limit of 1,000 types"):
        read_log(log_of(1001))
    with pytest.raises(GoalrecError, match=r"33 objectives.*--objective"):
        read_log(log_of(33))
    monkeypatch.setattr("goalrec.data.reading.paths.ALWAYS_UNPACKED", 1000)
    with zipfile.ZipFile(tmp_path / "log.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.csv", "0" * 1_000_000)
    with pytest.raises(GoalrecError, match="200 times its size"):
        read_log(tmp_path / "log.zip")


@pytest.mark.parametrize(
    ("columns", "warning"),
    [
        ({"item": ["a", "a "]}, "spaces around"),
        ({"item": ["1.23457E+15", "b"]}, "spreadsheet had rounded"),
        ({"item": ["é", "e\u0301"]}, "two Unicode forms"),
        ({"session": ["NULL", "s"]}, "words for a missing id"),
        ({"event": ["add_to_cart", "Add to cart"]}, "differ only in punctuation"),
        ({"Zeit": ["früh", "spät"]}, "no time column among 'Zeit'"),
        ({"time": [46095.4, 46095.5]}, "--time-unit excel"),
    ],
)
def test_what_may_be_misread_is_said(columns, warning, caplog):
    assert len(read_log({"session": ["s", "s"], "item": ["a", "b"], **columns})) == 2
    assert warning in caplog.text


def test_impressions_are_no_events_unless_asked_for(write):
    path = write(SOUND + "s1,i1,1700000900,impression,1\ns1,i2,1700000901, Impression,1\n")
    assert dropped(log := read_log(path)) == {"an impression, not a visitor's act": 2}
    assert log.objectives == ["view"]
    assert len(read_log(path, keep_events="view,impression")) == len(log) + 2
