"""Published power figures, for boards with no sensor and for work too brief for one."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from cila.energy.cost import Cost


@dataclass(frozen=True)
class PowerProfile:
    """A Linux machine whose draw rises in a straight line from idle to all cores busy."""

    name: str
    idle_w: float
    loaded_w: float
    cores: int
    source: str

    def energy_mj(self, seconds: float, cpu_s: float) -> float:
        return 1e3 * (self.idle_w * seconds + (self.loaded_w - self.idle_w) * cpu_s / self.cores)


@dataclass(frozen=True)
class Microcontroller:
    """A chip that draws the same in every cycle in which it is awake."""

    clock_hz: float
    running_w: float
    cycles_per_instruction: float
    page_bytes: int
    page_erase_s: float
    word_write_s: float

    def cost(self, operation: str, instructions: int, size_bytes: int = 0) -> Cost:
        """Estimate both time and energy from a count of instructions."""
        seconds = instructions * self.cycles_per_instruction / self.clock_hz
        return Cost(operation, seconds, size_bytes, 1e3 * self.running_w * seconds, "estimated")

    def flash_cost(self, operation: str, size_bytes: int) -> Cost:
        """Estimate erasing whole pages and writing 32-bit words to them. The flash's own draw is left out."""
        seconds = (
            math.ceil(size_bytes / self.page_bytes) * self.page_erase_s + size_bytes / 4 * self.word_write_s
        )
        return Cost(operation, seconds, size_bytes, 1e3 * self.running_w * seconds, "estimated")


# Nordic's 52 µA/MHz at 3 V with DC/DC and its flash times, quoted second-hand.
# The cycles per instruction are assumed.
NRF52840 = Microcontroller(
    clock_hz=64e6,
    running_w=3.3e-3 * 3,
    cycles_per_instruction=1.5,
    page_bytes=4096,
    page_erase_s=85e-3,
    word_write_s=41e-6,
)

_SBC_REVIEWS = "Jeff Geerling's sbc-reviews, at the wall, idle and under stress"
PI_4 = PowerProfile("Raspberry Pi 4", 2.7, 6.4, 4, "Jeff Geerling's pidramble.com, idle and under stress")
BOARDS = (
    PowerProfile("Raspberry Pi 5", 2.8, 9.7, 4, _SBC_REVIEWS),
    PI_4,
    PowerProfile("Raspberry Pi 3", 3.1, 5.6, 4, _SBC_REVIEWS),
    PowerProfile("Raspberry Pi Compute Module 5", 2.4, 8.5, 4, _SBC_REVIEWS),
    PowerProfile("Raspberry Pi Compute Module 4", 2.5, 4.6, 4, _SBC_REVIEWS),
)


def find_board(root: Path = Path("/")) -> PowerProfile:
    """The profile of the device tree's model.

    Another board with a device tree is taken for a Pi 4, and a machine with none for an average server.
    """
    model = root / "sys/firmware/devicetree/base/model"
    if model.exists():
        name = model.read_text()
        return next((board for board in BOARDS if name.startswith(board.name)), PI_4)
    cores = os.cpu_count() or 1
    return PowerProfile(
        "generic server", 0.74 * cores, 3.5 * cores, cores, "Cloud Carbon Footprint's AWS average"
    )
