"""A Pico W in rp2040py, which runs the chip's own boot ROM, with a sensor on its bus and a slow flash."""

import asyncio
import struct

import numpy as np
from rp2040py.device.bootrom import BOOTROM_B1
from rp2040py.external.cyw43.chip import Cyw43439
from rp2040py.simulator import Simulator
from rp2040py.usb.cdc import USBCDC
from rp2040py.utils.logging import ConsoleLogger, LogLevel

from imus import Mpu6050

FLASH_ADDRESS = 0x10000000
FLASH_BYTES = 2 * 2**20
_BUSY_S = {0x20: 0.045, 0x02: 0.003}  # A W25Q16JV's usual time to erase a sector, and its longest to program.
_BREAKPOINTS = b"\xbe" * FLASH_BYTES


def uf2_blocks(data):
    """Each block's flags, address, payload, number, count and family, after the UF2 specification."""
    blocks = []
    for first, second, flags, address, size, *rest, body, last in struct.iter_unpack("<8I476sI", data):
        assert (first, second, last, size) == (0x0A324655, 0x9E5D5157, 0x0AB16F30, 256)
        blocks.append((flags, address, body[:size], *rest))
    return blocks


class Pico:
    """Its radio reaches nothing but `port` on this machine's loopback, whatever address it asks for."""

    def __init__(self, uf2, motion, *, flash=None, kind=Mpu6050, port=None):
        self.simulator, self.loop = Simulator(), asyncio.new_event_loop()
        self.simulator.bind_loop(self.loop)
        self.chip = chip = self.simulator.rp2040
        chip.logger = ConsoleLogger(LogLevel.ERROR)
        chip.load_bootrom(BOOTROM_B1)
        self.flash = np.frombuffer(chip.flash, np.uint8)[:FLASH_BYTES]
        self.flash[:] = 0xFF if flash is None else flash
        for _, address, page, *_ in uf2_blocks(uf2):
            self.flash[address - FLASH_ADDRESS :][:256] = list(page)
        self.imu, self.reading_times_s = kind(lambda: self.now_s, motion), []
        self.printed, self.erases_s, self.faults = "", [], []
        chip.usb_ctrl.read_delay_microseconds = 20_000  # Its host sends an empty packet this often.
        self.terminal = USBCDC(chip.usb_ctrl)
        self.terminal.on_serial_data = self._hear
        chip.on_break = lambda _: self.faults.append(f"a breakpoint at {chip.core.pc:#x}")
        chip.watchdog.on_watchdog_trigger = lambda: self.faults.append("the watchdog")
        self._wire_sensor(chip.i2c[0])
        self._slow_flash(chip.ssi)
        self._wire_radio(port)
        chip.core.pc = FLASH_ADDRESS

    @property
    def now_s(self):
        return self.chip.clock.nanos / 1e9

    def run(self, seconds, until=None):
        """Runs for that long on the board's clock, or else must print `until` by then."""

        async def run():
            self.simulator.stopped = False
            while self.now_s < end_s and not (until and until in self.printed[start:]):
                self.simulator._execute_batch()
                assert not self.faults
                await asyncio.sleep(0)

        start, end_s = len(self.printed), self.now_s + seconds
        self.loop.run_until_complete(run())
        assert not until or until in self.printed[start:], self.printed

    def type(self, line):
        for byte in f"{line}\r".encode():
            self.terminal.send_serial_byte(byte)

    def _hear(self, data):
        self.printed += bytes(data).decode(errors="replace").replace("\r", "")

    def _wire_sensor(self, bus):
        sent, unread = [], []

        def connect(address, is_read):
            if (answers := self.imu.answers(address)) and is_read:
                unread[:] = self.imu.read(sent[0], 14)
                if sent[0] == self.imu.READING_AT:
                    self.reading_times_s.append(self.now_s)
            sent.clear()
            bus.complete_connect(answers)

        def write(byte):
            sent.append(byte)
            if len(sent) == 2:
                self.imu.write(*sent)
            bus.complete_write(True)

        def reset(offset, value):
            """rp2040py leaves the controller as it is when the program resets it."""
            if offset == 0 and value & 1 << 3:
                bus.reset()
            write_resets(offset, value)

        write_resets, self.chip.resets.write_uint32 = self.chip.resets.write_uint32, reset
        bus.on_connect, bus.on_write_byte = connect, write
        bus.on_read_byte = lambda _: bus.complete_read(unread.pop(0))

    def _slow_flash(self, controller):
        """While the flash is busy it reads as breakpoints, so that any use of it is a fault."""
        apply, shift = controller._apply_command, controller._shift_byte
        contents, ready_s = None, 0

        def apply_slowly():
            nonlocal contents, ready_s
            command = controller._tx_buffer[0] if controller._tx_buffer else None
            apply()
            if command in _BUSY_S:
                self.erases_s += [self.now_s] * (command == 0x20)
                contents, ready_s = self.flash.copy(), self.now_s + _BUSY_S[command]
                self.chip.flash[:FLASH_BYTES] = _BREAKPOINTS

        def shift_or_be_busy(byte):
            nonlocal contents
            answer = shift(byte)
            if contents is not None and len(controller._tx_buffer) > 1:
                if self.now_s < ready_s:
                    self.chip.clock.tick(self.chip.clock.nanos_to_next_alarm)  # Rather than poll meanwhile.
                    return answer | 1
                self.flash[:], contents = contents, None
            return answer

        controller._apply_command, controller._shift_byte = apply_slowly, shift_or_be_busy

    def _wire_radio(self, port):
        async def connect(_, asked):
            if asked != port:
                raise ConnectionRefusedError
            return await asyncio.open_connection("127.0.0.1", port)

        self.radio = Cyw43439()
        self.radio.attach(self.chip)
        self.radio.bus.nat_bridge._tcp._connect_fn = connect
        self.radio.bus.nat_bridge._udp.maybe_handle = lambda _: True
