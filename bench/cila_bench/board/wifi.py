"""What joining and a release cost an emulated member: `python -m cila_bench.board.wifi MODEL.onnx`."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from cila.snapshot import Snapshot
from cila_device.board.member.emulator import INSTRUCTIONS_PER_US, EmulatedMember, build, emulated_settings
from cila_edge.brokers import BrokerSettings
from cila_edge.brokers.addresses import LOOPBACK, spare_port
from cila_edge.fleet import Fleet
from cila_edge.gateway import Gateway
from cila_edge.settings import Dashboard, Settings
from cila_edge.store import Store
from cila_edge.store.history import History
from cila_edge.store.models import Artifacts
from cila_export.image import build_image


def measure(snapshot: Snapshot, folder: Path) -> list[str]:
    """Through a real gateway and Mosquitto. The board has no lessons to learn again, and no signal."""
    fleet, image, lines = Fleet(folder / "fleet"), build_image(snapshot), []
    settings = Settings(BrokerSettings(LOOPBACK, spare_port()), dashboard=Dashboard(enabled=False))
    with Gateway.open(fleet.folder, settings) as gateway:
        enrolment, elf = fleet.enrol("board"), build()
        flashed = emulated_settings(snapshot.metadata.signal, enrolment)
        with EmulatedMember(elf, folder / "flash", enrolment, flashed) as board:

            def count(what: str, is_over: Callable[[], object]) -> None:
                wiring = board.wiring
                busy_us, sent, operations = wiring.busy_us, wiring.network_bytes, wiring.flash_operations
                while not is_over():
                    board.check()
                    gateway.step()
                lines.append(
                    f"{what}: {(wiring.busy_us - busy_us) * INSTRUCTIONS_PER_US / 1e6:.1f} M instructions, "
                    f"{wiring.network_bytes - sent:,} bytes on the network, "
                    f"{wiring.flash_operations - operations} erases and writes"
                )

            count("Joining", lambda: fleet.status().devices[0].online)
            with Store.changing(fleet.folder) as store:
                model = store.models.add(History(0.0, "operator", tuple(snapshot.metadata.labels)))
                store.models.accept(model, "released", Artifacts(None, snapshot.data, image))
            count(f"A release of {len(image):,} bytes", lambda: len(fleet.costs()) == 2)
            [swap] = [row for row in fleet.costs() if row.operation == "swap"]
            lines.append(f"Of that, the swap: {swap.seconds * INSTRUCTIONS_PER_US:.1f} M instructions")
            lines.append(f"Stack: {board.wiring.stack_bytes:,} bytes")
    return lines


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print("\n".join(measure(Snapshot.load(sys.argv[1]), Path(temporary))))
