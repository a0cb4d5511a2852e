import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

# Ray reads these on import. They keep it on loopback, and from reporting its use.
os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}

import ray

import goalrec
from goalrec.cluster import recommend_dataset
from goalrec.inference.batch import recommend_log
from tests.planted import aisle_events

pytestmark = pytest.mark.xdist_group("ray")


@pytest.fixture(scope="module", autouse=True)
def two_workers():
    ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=2**28)
    yield
    ray.shutdown()


def test_a_cluster_gives_the_rows_of_one_process(aisle_model, tmp_path):
    """Sessions straddle files, and many of their events have equal times."""
    events = aisle_events(sessions=200, seed=5)
    events = events.set_column(2, "time", pa.array(events["time"].to_numpy() // 300 * 300))
    for number in range(3):
        pq.write_table(events.take(list(range(number, len(events), 3))), tmp_path / f"{number}.parquet")
    model, options = aisle_model.with_stock(aisle_model.items[5:]), {"prefer": {"purchase": 1}, "explain": True}
    dataset = ray.data.read_parquet(sorted(map(str, tmp_path.iterdir())))
    found = recommend_dataset(model, dataset, 3, parts=4, **options).take_all()
    expected = recommend_log(model, goalrec.read_log(tmp_path), 3, **options).read_all().to_pylist()
    assert len(found) == 600
    assert {(row["session"], row["rank"]): row for row in found} == {(r["session"], r["rank"]): r for r in expected}


def test_a_missing_session_column_is_named(aisle_model):
    events = aisle_events(sessions=5).rename_columns({"session": "basket"})
    with pytest.raises(goalrec.GoalrecError, match="'session'"):
        recommend_dataset(aisle_model, ray.data.from_arrow(events))
