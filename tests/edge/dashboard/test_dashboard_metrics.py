"""`/metrics`, as a real Prometheus scrapes it and as its own linter judges it."""

import json
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from cila.messages import Alert, CostRow, Guess, Span, Spent, Unfamiliar
from cila_edge.brokers.addresses import LOOPBACK, spare_port
from waiting import wait_until

AWKWARD = 'in"fer\nence'
open_url = build_opener(ProxyHandler({})).open


@pytest.fixture
def busy(station):
    """A fleet with a model, a device that has an alert, and one that has never connected."""
    wrist = station.device("wrist")
    span = Span(wrist.session_id, 0, 6)
    wrist.extras = {
        "spent": (Spent(AWKWARD, 4, 0.5, 100, 250.0, "estimated"),),
        "windows": 9,
        "unknown": 2,
        "guess": Guess("unknown", "walk", 0.5, 2.5),
        "alerts": (Alert(1, span, 3.0, 6.0),),
        "unfamiliar": (Unfamiliar(1, span, 6.0, 2, 3.0, "walk"),),
        "costs": (CostRow(1, "transfer", 1, 0.0, 1.0, 44_000, 500.0, "measured"),),
    }
    station.fleet.enrol("spare")
    station.plant()
    wrist.teach("walk", 7)
    station.run(4)
    return station


@contextmanager
def prometheus(folder, fleet_folder, target):
    """Configured as docs/dashboard.md says. Yields a function that gives the samples by name and labels."""
    job = {
        "job_name": "cila",
        "scrape_interval": "2s",
        "authorization": {"credentials_file": str(fleet_folder / "dashboard.token")},
        "static_configs": [{"targets": [target]}],
    }
    (config := folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"{LOOPBACK}:{spare_port()}"

    def samples():
        with suppress(OSError), open_url(f"http://{address}/api/v1/query?query={{job='cila'}}") as answer:
            return {
                tuple(
                    value for name, value in sorted(it["metric"].items()) if name not in ("job", "instance")
                ): float(it["value"][1])
                for it in json.load(answer)["data"]["result"]
            }
        return {}

    options = [
        f"--config.file={config}",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
    ]
    with subprocess.Popen(["prometheus", *options]) as process:
        try:
            yield samples
        finally:
            process.terminate()


def test_prometheus_scrapes_the_fleet(busy, link, tmp_path):
    with prometheus(tmp_path, busy.folder, urlsplit(link).netloc) as scraped:
        samples = wait_until(lambda: (samples := scraped()).get(("up",)) and samples)
    expected = {
        ("cila_broker_connected",): 1,
        ("cila_release",): 1,
        ("cila_model",): 1,
        ("cila_queue_groups",): 1,
        ("cila_device_anomaly", "wrist"): 2.5,
        ("cila_device_alert", "wrist"): 1,
        ("cila_device_drift_alarm", "wrist"): 0,
        ("cila_device_sensor_ok", "wrist"): 1,
        ("cila_device_findings", "spare", "never_connected"): 1,
        ("cila_release_operation_joules_total", "measured", "transfer"): 0.5,
        ("cila_windows", "waiting"): 7,
        ("cila_windows", "quarantined"): 0,
        ("cila_device_online", "wrist"): 1,
        ("cila_device_online", "spare"): 0,
        ("cila_device_release", "wrist"): 1,
        ("cila_device_unknown_windows_total", "wrist"): 2,
        ("cila_device_operation_joules_total", "estimated", "wrist", AWKWARD): 0.25,
    }
    assert {key: samples.get(key) for key in expected} == expected
    assert not {("cila_device_release", "spare"), ("cila_device_sensor_ok", "spare")} & samples.keys()


def test_promtool_finds_no_fault(busy, link):
    address, _, token = link.partition("#token=")
    with open_url(Request(f"{address}metrics", headers={"Authorization": f"Bearer {token}"})) as answer:
        text = answer.read()
    assert b"cila_device_online" in text
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
