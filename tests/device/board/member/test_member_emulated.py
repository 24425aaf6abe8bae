"""qemu-m4 over its emulated Ethernet, lwIP and Mbed TLS, with a real gateway and Mosquitto on loopback."""

import re
import select
import socket
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace

import msgspec
import pytest

import motions
import tones
from boards import edited
from cila import processes
from cila.link import Link
from cila.messages import Done, Fetch, Span, new_id
from cila.release import new_signing_key
from cila_bench.board import wifi
from cila_cli.main import main
from cila_device.board.member.emulator import EmulatedMember, build, emulated_settings
from cila_edge.brokers import open_broker
from cila_edge.brokers.addresses import LOOPBACK, spare_port
from cila_edge.brokers.certificates import Authority
from cila_edge.fleet import Fleet
from cila_edge.gateway import Gateway
from cila_edge.settings import Settings
from cila_edge.store import Store
from members import ScriptedGateway, release
from station import InlineTrainer
from tones import SMALL
from waiting import wait_until


@pytest.fixture(scope="session")
def elf():
    return build()


class Site(ExitStack):
    """A gateway with its Mosquitto, and the board `wrist`. The gateway runs only within `until`."""

    def __init__(self, elf, folder):
        super().__init__()
        self.elf, self.folder, self.fleet = elf, folder, Fleet(folder / "fleet")
        tables = {
            "broker": {"listen": LOOPBACK, "port": spare_port()},
            "learning": {"steps": 10},
            "triggers": {"quiet_s": 1e6, "longest_wait_s": 1e6},
            "rollout": {"canaries": 0},
            "dashboard": {"enabled": False},
        }
        self.settings, self.serving = msgspec.convert(tables, Settings), self.enter_context(ExitStack())
        self.serve()
        self.enrolment = self.fleet.enrol("wrist")

    def serve(self):
        self.gateway = self.serving.enter_context(Gateway.open(self.fleet.folder, self.settings))
        self.gateway.trainer = InlineTrainer(self.fleet.folder, self.settings, works=True)

    def switch_on(self, **access):
        enrolment = replace(self.enrolment, broker=replace(self.enrolment.broker, **access))
        flashed = emulated_settings(SMALL, enrolment)
        self.board = self.enter_context(EmulatedMember(self.elf, self.folder / "flash", enrolment, flashed))
        wait_until(lambda: self.board.wiring.rate_hz)

    def until(self, condition):
        return wait_until(lambda: self.gateway.step(0.02) or condition())

    @property
    def heartbeat(self):
        return next((session.health.heartbeat for session in self.gateway._sessions), None)

    def hum(self, state, windows, seed=1):
        self.board.feed(tones.segment(state, windows, seed).samples)
        wait_until(lambda: not self.board.waiting_values)

    def label(self, name, start_s, stop_s):
        """The answer, once the outbox is empty."""
        batch = self.fleet.label("wrist", name, Span(self.heartbeat.recent.session_id, start_s, stop_s))
        done = self.until(lambda: self.fleet.wait(batch.command, 0))
        self.until(lambda: done.error or self.stored(batch) == done.windows)
        return batch, done

    def fetch(self, start_s, stop_s):
        span = Span(self.heartbeat.recent.session_id, start_s, stop_s)
        with Store.changing(self.fleet.folder) as store:
            command = store.send("wrist", Fetch(new_id(), span))
        return self.until(lambda: self.fleet.wait(command, 0))

    def stored(self, batch):
        return sum(self.fleet.batch(batch.id).windows.values())

    def release(self, snapshot, image=None):
        release(self.fleet.folder, snapshot, image=image)
        manifest = self.fleet.releases(1)[0].manifest
        self.until(lambda: self.heartbeat and self.heartbeat.release == manifest)


@pytest.fixture
def site(elf, tmp_path):
    with Site(elf, tmp_path) as site:
        yield site


def test_it_starts_a_fleet_learns_a_label_and_outlasts_the_broker(site):
    site.switch_on()
    site.until(lambda: site.heartbeat)
    site.hum("slow", 25)
    site.hum("fast", 25)
    assert site.label("slow", 0, 2.5)[1].windows == site.label("fast", 2.5, 5)[1].windows == 25
    fetched = site.fetch(0, 5).samples.array  # Its largest message takes several TLS records.
    assert len(fetched) == 1024 and (fetched[-800:] == tones.segment("fast", 25, 1).samples).all()
    site.fleet.train()
    site.until(lambda: site.heartbeat.release)
    site.hum("fault", 10)
    assert site.label("fault", 5, 6)[1].learned

    site.serving.close()
    wait_until(lambda: "No broker" in site.board.lines[-1])
    site.board.lines.clear()
    site.hum("slow", 10, seed=2)
    site.hum("fault", 10, seed=2)
    wait_until(lambda: {"slow", "fault"} <= {*site.board.lines})
    site.serve()
    site.until(
        lambda: site.heartbeat and [it.label for it in site.heartbeat.events[-2:]] == ["slow", "fault"]
    )
    assert site.board.wiring.starts == 1 and site.board.wiring.stack_bytes < 6144
    assert site.fleet.status().devices[0].refused == {}
    access = site.enrolment.broker
    with access.tls_context().wrap_socket(socket.create_connection((LOOPBACK, access.port))) as other:
        assert other.version() == "TLSv1.3"


def cutting_proxy(listener, port, budget):
    """Passes connections on to `port`, and cuts one once so many bytes have gone towards the board."""
    with suppress(OSError):
        while True:
            with listener.accept()[0] as board, socket.create_connection((LOOPBACK, port)) as broker:
                while budget and (data := (end := select.select([board, broker], [], [])[0][0]).recv(1024)):
                    budget -= (size := min(len(data), budget)) * (end is broker)
                    (board if end is broker else broker).sendall(data[:size])
            budget = budget or 2**30  # The broker may have refused a login that it had not yet loaded.


def test_a_transfer_goes_on_where_the_link_was_cut(site, small_snapshot, small_image):
    offsets, chunk = [], site.gateway._rollout.chunk
    site.gateway._rollout.chunk = lambda want: offsets.append(want.offset) or chunk(want)
    with socket.create_server((LOOPBACK, 0)) as listener:
        arguments = listener, site.enrolment.broker.port, len(small_image) // 2
        threading.Thread(target=cutting_proxy, args=arguments, daemon=True).start()
        site.switch_on(port=listener.getsockname()[1])
        site.release(small_snapshot)
        listener.shutdown(socket.SHUT_RDWR)
    assert "the connection was lost" in " ".join(site.board.lines) and offsets == sorted(offsets)
    [transfer] = site.until(lambda: [it for it in site.fleet.costs() if it.operation == "transfer"])
    assert transfer.bytes == len(small_image)


def test_it_trusts_no_other_authority(site):
    Authority.create(path := site.folder / "other.pem")
    site.switch_on(ca=Authority(path, "").pem)
    site.until(lambda: site.board.lines)
    assert "certificate is not the fleet's" in site.board.lines[0] and not site.heartbeat


def test_it_refuses_a_forged_release_an_older_one_and_a_replayed_message(site, small_image):
    site.serving.close()
    with Store(site.fleet.folder) as store:
        key, broker, topics = store.facts.signing_key, open_broker(store.broker_folder()), store.topics
    link = site.enter_context(Link(site.enter_context(broker.running()), topics.up("wrist")))
    gateway = ScriptedGateway(site.enrolment, key, lambda frame: link.publish(topics.down("wrist"), frame))

    def until(condition):
        return wait_until(lambda: any(gateway.hear(it) for _, it in link.receive(0.02)) or condition())

    def refusal(signed):
        return until(lambda: (it := gateway.heartbeat.update) and it.release == signed and it.reason)

    site.switch_on()
    until(lambda: gateway.heartbeat)
    running, other = gateway.offer(5, small_image), edited(small_image, snapshot=1)
    until(lambda: gateway.heartbeat.release == running)
    assert "forged" in refusal(gateway.offer(6, other, signer=new_signing_key()))
    assert "older" in refusal(gateway.offer(4, other))
    gateway.send(gateway.say(Fetch(7, gateway.heartbeat.recent)))
    until(lambda: "replayed" in gateway.heartbeat.trouble)
    assert len(gateway.all(Done)) == 1 and gateway.heartbeat.release == running


def resets(site):
    """Arms a reset for the first write, then for the second, until a turn has passed with none."""
    wiring = site.board.wiring
    for count in range(1, 100):
        starts, wiring.reset_at = wiring.starts, wiring.flash_operations + count
        yield count
        if wiring.starts == starts:
            wiring.reset_at = 0
            assert count > 12
            return
        assert wiring.starts == starts + 1
    pytest.fail("it never came through without a reset")


def test_a_reset_at_each_flash_write_of_a_release_and_of_a_label(site, small_snapshot, small_image):
    site.switch_on()
    site.release(small_snapshot)
    for count in resets(site):
        site.release(small_snapshot, edited(small_image, snapshot=count))

    outcomes = set()
    for _ in resets(site):
        site.hum("fault", 1)
        batch, done = site.label("fault", 0, 0.1)
        for _ in range(2):  # The board has dealt with all that came before each, even after a reset.
            site.fetch(0, 0.1)
        outcomes.add((done.windows, site.stored(batch), "restarted" in done.error))
    assert outcomes == {(1, 1, False), (0, 0, True)}


def test_the_command_plays_a_recording_to_a_member(site, snapshot):
    site.enrolment.save(enrolment := site.folder / "wrist.enrolment")
    snapshot.save(model := site.folder / "model.onnx")
    recording = motions.write_csv(site.folder / "walk.csv", motions.segment("walk", 2))
    words = ["flash", "--board", "qemu-m4", "--enrolment", str(enrolment)]
    command = processes.start(
        processes.python_module("cila_cli", *words, "--model", model, "--play", recording)
    )
    site.callback(processes.stop, command)
    assert site.until(lambda: site.heartbeat and site.heartbeat.guess).label == "walk"
    with pytest.raises(SystemExit, match="Another emulator"):
        main(words)
    assert (site.folder / "wrist.enrolment.flash").stat().st_mode & 0o077 == 0


def test_the_benchmark_counts_a_release(tmp_path, small_snapshot, small_image):
    joining, releasing, *_ = wifi.measure(small_snapshot, tmp_path)
    network_bytes = int(re.search(r"([\d,]+) bytes on", releasing)[1].replace(",", ""))
    assert "3 erases and writes" in joining and 1 < network_bytes / len(small_image) < 2
