import json
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import goalrec
from goalrec import GoalrecError
from goalrec.inference.model_file import FORMAT_VERSION
from tests.planted import aisle_log

STORED = Path(__file__).parent / "stored"
FORMATS = [f"format-{version}" for version in range(1, FORMAT_VERSION + 1)]


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target


@pytest.mark.parametrize("name", FORMATS)
def test_a_stored_file_still_gives_its_recommendations(name):
    model = goalrec.load(STORED / f"{name}.goalrec")
    for case in json.loads((STORED / f"{name}.json").read_text()):
        found = model.recommend(**case["request"])
        assert [one.item for one in found] == case["items"]
        slack = 5e-3 if model.bundle.index else 1e-3  # A search only estimates the softmax's denominator.
        assert [one.score for one in found] == pytest.approx(case["scores"], abs=slack)


@pytest.mark.parametrize("name", FORMATS)
def test_a_stored_file_can_still_be_updated(name):
    later = aisle_log(sessions=60, seed=3, start=1_800_000_000)
    updated = goalrec.update(goalrec.load(STORED / f"{name}.goalrec"), later).model
    assert updated.recommend(["2-2", "2-3"], k=1)[0].item == "2-4"


def test_loading_and_recommending_never_import_torch(aisle_model_file):
    script = "import goalrec, sys; goalrec.load(sys.argv[1]).recommend(['2-1']); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, aisle_model_file]).returncode == 0


def test_the_file_holds_no_session_id(aisle_model, aisle_model_file):
    assert b'"0-399"' not in aisle_model_file.read_bytes()
    assert "0-399" in aisle_log().session_ids.to_pylist()


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_gives_one_message(aisle_model_file, tmp_path, kept):
    content = aisle_model_file.read_bytes()
    (tmp_path / "cut").write_bytes(content[: int(kept * len(content))])
    with pytest.raises(GoalrecError, match="cut short"):
        goalrec.load(tmp_path / "cut")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda name, content: content[::-1] if name == "graph.onnx" else content, "checksums"),
        (lambda name, content: content.replace(b'"format_version": ', b'"format_version": 9'), "Upgrade goalrec"),
        (lambda name, content: content.replace(b"goalrec-model", b"goalrec-policy"), "not a goalrec model"),
        (lambda name, content: b"[]", "not a goalrec model"),
    ],
)
def test_a_changed_or_foreign_file_gives_one_message(aisle_model_file, tmp_path, change, message):
    with pytest.raises(GoalrecError, match=message):
        goalrec.load(rewritten(aisle_model_file, tmp_path / "changed", change))


def test_a_kill_during_saving_leaves_the_earlier_file_whole(aisle_model_file, tmp_path):
    target = tmp_path / "model.goalrec"
    target.write_bytes(b"the earlier file")
    # The kernel kills the process once it has written 20 kB of the new file.
    script = (
        "import goalrec, resource, signal, sys; model = goalrec.load(sys.argv[1]);"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)); model.save(sys.argv[2])"
    )
    assert subprocess.run([sys.executable, "-c", script, aisle_model_file, target]).returncode == -signal.SIGXFSZ
    assert target.read_bytes() == b"the earlier file"
    assert [path.stat().st_size for path in tmp_path.glob(".*")] == [20_000]
