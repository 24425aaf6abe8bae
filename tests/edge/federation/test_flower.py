"""The commands as a user runs them, over real Flower processes on loopback."""

import http.client
import json
import ssl
import stat
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

import motions
from children import children_where, is_gone
from cila.errors import StateError
from cila_bench.federation.gateways import Gateway
from cila_cli.main import main
from cila_edge.federation.ledger import Ledger
from cila_edge.federation.membership import Membership, new_keys
from cila_edge.federation.site import Site, join
from cila_edge.fleet import Fleet
from cila_edge.learning.round import adopt
from cila_edge.store import Store
from federations import SETTINGS, first_state
from waiting import wait_until


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    started = []

    def start(*words):
        started.append(psutil.Popen([sys.executable, "-m", "cila_cli", *map(str, words)]))
        return started[-1]

    yield start
    for process in started:
        process.poll() is None and process.kill()
        process.wait()
    for child in children_where(lambda it: str(tmp_path) in " ".join(it.cmdline())):
        with suppress(psutil.NoSuchProcess):  # The SuperNode of a site that ran on a thread.
            child.kill()


def status_of(membership, path, **headers):
    context = ssl.create_default_context(cadata=membership.authority)
    connection = http.client.HTTPSConnection(membership.address, context=context, timeout=60)
    connection.request("POST", path, headers={"content-type": "application/protobuf"} | headers)
    return connection.getresponse().status


def test_a_gateway_learns_another_sites_class_and_strangers_get_nothing(start, tmp_path, capsys):
    for name in "clinic", "gym":
        main(["coordinator", "enrol", name])
    assert stat.S_IMODE(Path("gym.site").stat().st_mode) == 0o600
    coordinator = start("coordinator", "--every", 0.5)
    state = first_state(tmp_path / "state", ["still", "walk"])
    Path("quick.toml").write_text("rollout.trial_s = 0")
    gateway = start("gateway", "--config", "quick.toml", "--state", state, "--join", "clinic.site")
    join(gym := tmp_path / "gym", "gym.site")
    with Store(gym) as store:
        adopt(store, first_state(tmp_path / "gym-state", ["wave"], seed=1))
    wait_until((tmp_path / "federation/flower/server.pem").exists, 200)
    Gateway(gym, SETTINGS).connect()

    membership = Membership.load(Path("gym.site"))
    replace(membership, key=new_keys()[0]).save(Path("stranger.site"))
    join("stranger", "stranger.site")
    with Store(Path("stranger")) as store, pytest.raises(StateError, match="turns this site away"):
        Site(store, SETTINGS).serve()
    assert "Failed to initialize the connection" in Path("stranger/flower/flower.log").read_text()
    assert status_of(membership, "/v1/fleet/pull-messages") == 401
    assert status_of(membership, "/v1/fleet/push-object", **{"content-length": "7000000"}) == 413
    for path in "/v1/control/register-node", "/v1/control/start-run", "/v1/runtime/acquire-task", "/docs":
        assert status_of(membership, path) == 404

    wait_until(lambda: Ledger("federation").numbers(), 200)
    wait_until(
        lambda: [(it.history.version, it.status) for it in Fleet("fleet").models()][:1] == [(1, "released")],
        200,
    )
    assert Fleet("fleet").models()[0].history.labels == ("still", "walk", "wave")
    capsys.readouterr()
    main(["coordinator", "status", "--json"])
    assert json.loads(capsys.readouterr().out)["versions"][0]["labels"] == ["still", "walk", "wave"]
    main(["coordinator", "status"])
    assert "Passed by 2 of 2 gates" in capsys.readouterr().out

    children = coordinator.children(recursive=True) + gateway.children(recursive=True)
    flowers = [
        flower
        for parent in (coordinator, gateway)
        for flower in children_where(lambda it: "FLWR_HOME" in it.environ(), parent, recursive=True)
    ]
    assert [it.environ()["FLWR_TELEMETRY_ENABLED"] for it in flowers] == ["0", "0"]
    assert {it.laddr.ip for flower in flowers for it in flower.net_connections()} == {"127.0.0.1"}
    gateway.kill()
    coordinator.kill()
    wait_until(lambda: all(map(is_gone, children)))


def test_the_benchmark_loses_a_site_in_mid_round(tmp_path, capsys):
    for person in range(4):
        for label in "still", "walk", "shake", "wave":
            folder = tmp_path / ("increment1" if person else "test") / label
            motions.write_csv(folder / f"person{person}-0.csv", motions.segment(label, 8, person))
    options = "--sites", 3, "--rounds", 1, "--steps", 2, "--lose-one", "--json"
    main(["bench", "federation", str(tmp_path), *map(str, options)])
    figures = json.loads(capsys.readouterr().out)
    scores = figures["scores"]
    assert {name: it["nearest"] for name, it in scores.items() if name != "federated"} == {
        "alone": 50, "frozen-first": 100, "frozen-last": 100, "pooled": 100
    }  # fmt: skip
    assert scores["alone"]["among_own"] == 100 and scores["alone"]["own"] > 90
    [only] = figures["rounds"]
    assert "prototypes from site2, site3." in only["story"]
    assert [site["nearest"] for site in only["sites"]] == [50, 75, 75]
    assert figures["rounds_to_target"] is None and figures["bytes_per_round"] > 1e6
