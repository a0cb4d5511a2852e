import os
import subprocess
import sys

import pytest

from goalrec.inference import runtime


@pytest.mark.parametrize(("limit", "cores"), [("max 100000", 64), ("250000 100000", 3), ("10000 100000", 1)])
def test_a_containers_cpu_limit_bounds_the_threads(monkeypatch, tmp_path, limit, cores):
    (tmp_path / "cpu.max").write_text(limit)
    monkeypatch.setattr(runtime, "CGROUP_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert runtime.usable_cores() == cores


def test_serving_starts_no_telemetry(aisle_model_file, tmp_path):
    """It would keep a device id and a queue of reports in the home folder. A CI's own variables would switch it off."""
    script = "import goalrec, sys; goalrec.load(sys.argv[1]).recommend(['2-1'])"
    subprocess.run([sys.executable, "-c", script, aisle_model_file], check=True, env={"HOME": str(tmp_path)})
    assert not list(tmp_path.iterdir())


def test_a_fault_in_a_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        runtime.in_threads(lambda number: 1 / (number - 19), range(20), 2)
