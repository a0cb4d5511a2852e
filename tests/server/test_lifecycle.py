"""Starting, reloading and stopping."""

import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import pytest

from goalrec.cli import main
from goalrec.data.vocabulary import Vocabulary
from goalrec.inference.runtime import GraphFiles
from goalrec.server.reloading import LiveModel
from goalrec.server.served import read_stock
from goalrec.server.settings import ServerSettings
from tests.server.running import eventually, running

pytestmark = pytest.mark.xdist_group("server")


@pytest.fixture
def files(tmp_path, titled_file):
    (tmp_path / "stock.txt").write_text("0-1\n0-2\n")
    return shutil.copy(titled_file, tmp_path / "model.goalrec"), tmp_path / "stock.txt"


def offered(live):
    live.look()
    live.look()
    return {one.item for one in live.served.model.recommend([], exclude="none")}


def test_a_file_is_taken_up_only_once_it_has_stopped_changing(files):
    model, stock = files
    live = LiveModel(ServerSettings(model=model, stock=stock))
    for text in ("1-1\n", "1-1\n1-2\n"):
        stock.write_text(text)
        live.look()
        assert live.served.model.recommend([], 1)[0].item in ("0-1", "0-2")
    assert offered(live) == {"1-1", "1-2"}


def test_a_bad_file_is_refused_and_does_not_hold_back_the_other(files, titled):
    model, stock = files
    live = LiveModel(ServerSettings(model=model, stock=stock))
    for spoil in (
        model.unlink,
        lambda: model.write_bytes(b"PK"),
        lambda: replace(titled.bundle, graph=GraphFiles(b"x")).save(model),
    ):
        spoil()
        assert offered(live) == {"0-1", "0-2"}
        assert list(live.rejected) == ["model"]
    stock.write_text("2-2")
    assert offered(live) == {"2-2"}
    stock.write_text("")
    titled.with_manifest(n_events=1).save(model)
    assert offered(live) == {"2-2"}
    assert live.served.model.manifest.n_events == 1
    assert list(live.rejected) == ["stock"]


def test_a_model_that_loads_but_cannot_answer_is_refused(files, titled):
    live = LiveModel(ServerSettings(model=files[0]))
    replace(titled.bundle, retired=titled.bundle.counts >= 0).save(files[0])
    assert len(offered(live)) == 10
    assert "gives no items" in live.rejected["model"]


def test_a_model_with_new_ids_waits_for_its_stock_list(files, titled):
    model, stock = files
    live = LiveModel(ServerSettings(model=model, stock=stock))
    replace(titled.bundle, vocabulary=Vocabulary(f"new {item}" for item in titled.items)).save(model)
    assert offered(live) == {"0-1", "0-2"}
    stock.write_text("new 3-3")
    assert offered(live) == {"new 3-3"}
    assert not live.rejected


def test_stock_lists_as_editors_and_spreadsheets_save_them(tmp_path):
    (tmp_path / "a.txt").write_bytes('\ufeff007\r\n\r\na,"b"\r\né \r\n'.encode())
    assert read_stock(tmp_path / "a.txt") >= {"007", 'a,"b"', "é"}
    (tmp_path / "a.csv").write_text('"007",\n"a,""b"""\n\n')
    assert read_stock(tmp_path / "a.csv") == {"007", 'a,"b"'}


def test_two_workers_answer_through_swaps_add_up_their_metrics_and_drain(files, titled, tmp_path):
    model, stop = files[0], threading.Event()
    variants = [titled.with_manifest(exclude=exclude) for exclude in ("none", "seen")]
    expected = {one.bundle.version: [found.item for found in one.recommend(["0-0"], 48)] for one in variants}
    options = ["--workers", 2, "--reload-every", 0.02, "--drain", 2, "--allow-host", "Shop.example"]
    with running(tmp_path, model, *options) as server, ThreadPoolExecutor() as pool:

        def ask():
            count = 0
            while not stop.wait(0.02):
                reply = server.client.post(
                    "/v1/recommend", json={"history": ["0-0"], "k": 48}, headers={"Connection": "close"}
                )
                assert [one["item"] for one in reply.json()["items"]] == expected[reply.json()["version"]]
                count += 1
            return count

        asking = pool.submit(ask)
        try:
            for variant in [*variants, *variants]:
                variant.save(model)
                eventually(lambda v=variant: server.client.get("/readyz").json()["version"] == v.bundle.version)
            model.write_bytes(model.read_bytes()[:-100])
            eventually(lambda: "model" in server.client.get("/v1/model").json()["rejected"])
        finally:
            stop.set()
        counted = f'goalrec_requests_total{{route="/v1/recommend",status="200"}} {asking.result()}.0'
        eventually(lambda: counted in server.client.get("/metrics").text)

        hosts = ("other.example", "shop.example:80", "localhost", "[::1]:80")
        assert [server.client.get("/v1/model", headers={"Host": h}).status_code for h in hosts] == [403, 200, 200, 200]

        with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as slow:
            slow.sendall(b"POST /v1/recommend HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{")
            server.process.terminate()
            eventually(lambda: server.client.get("/readyz").status_code == 503)
            eventually(lambda: not answers(server))
            slow.sendall(b"}")
            assert slow.recv(100).startswith(b"HTTP/1.1 200")
        assert server.process.wait(60) == 0
    assert "Traceback" not in server.log.read_text()


def answers(server):
    try:
        return server.client.get("/healthz", timeout=0.5).is_success
    except httpx.TransportError:
        return False


@pytest.mark.parametrize(
    ("stock_text", "arguments", "message"),
    [
        (None, ["--api-key", ""], "API key is empty"),
        (None, ["--workers", "0"], "workers"),
        (None, ["--stock", "missing.txt"], "Cannot read the stock list"),
        ("item,count\n0-1,0\n", [], "several columns"),
        ("other\n", [], "none of the model's items"),
        (None, [], "already in use"),
    ],
)
def test_a_mistake_at_the_start_is_one_message(titled_file, tmp_path, capsys, stock_text, arguments, message):
    if stock_text:
        (tmp_path / "stock.csv").write_text(stock_text)
        arguments = ["--stock", str(tmp_path / "stock.csv")]
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="2"):
        main(["serve", str(titled_file), "--port", str(taken.getsockname()[1]), *arguments])
    assert message in capsys.readouterr().err
