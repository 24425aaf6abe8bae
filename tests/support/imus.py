"""The registers of an MPU-6050 and an LSM6DS, as their data sheets describe them."""

import struct

import numpy as np


class Imu:
    """`motion(now_s)` gives six values in g and deg/s. Reading before the chip is ready is an error."""

    def __init__(self, clock, motion, address, identity):
        self.clock, self.motion, self.address, self.identity = clock, motion, address, identity
        self.is_plugged_in, self.ignored, self.writes = True, None, 0
        self.power_on()

    def power_on(self):
        self.registers = bytearray(128)
        for at, value in {**self.DEFAULTS, self.WHO_AM_I: self.identity}.items():
            self.registers[at] = value
        self.deaf_until = self.unsettled_until = 0

    def answers(self, address):
        return self.is_plugged_in and address == self.address and self.clock() >= self.deaf_until

    def write(self, at, value):
        self.writes += 1
        assert at in self.WRITABLE
        if at == self.RESET[0] and value & self.RESET[1]:
            self.power_on()
            self.deaf_until = self.clock() + self.RESET_S
        elif at != self.ignored:
            self.registers[at] = value
            self.unsettled_until = self.clock() + self.START_S

    def read(self, at, count):
        if self.READING_AT <= at < self.READING_AT + 14 and self.is_awake():
            assert self.clock() >= self.unsettled_until
            self.registers[self.READING_AT : self.READING_AT + 14] = self.reading()
        return bytes(self.registers[at : at + count])

    def counts(self, per_g, per_deg_s):
        values = np.multiply(self.motion(self.clock()), [per_g] * 3 + [per_deg_s] * 3)
        return [int(each) for each in np.clip(values.round(), -32768, 32767)]


class Mpu6050(Imu):
    WHO_AM_I, READING_AT, RESET, RESET_S, START_S = 0x75, 0x3B, (0x6B, 0x80), 0.099, 0.03
    DEFAULTS, WRITABLE = {0x6B: 0x40}, (0x19, 0x1A, 0x1B, 0x1C, 0x6B, 0x6C)

    def __init__(self, clock, motion, address=0x68, identity=0x68):
        super().__init__(clock, motion, address, identity)

    def is_awake(self):
        return not self.registers[0x6B] & 0x40

    def reading(self):
        per_g = (16384, 8192, 4096, 2048)[self.registers[0x1C] >> 3 & 3]
        counts = self.counts(per_g, (131, 65.5, 32.8, 16.4)[self.registers[0x1B] >> 3 & 3])
        return struct.pack(">7h", *counts[:3], round((25 - 36.53) * 340), *counts[3:])


class Lsm6ds(Imu):
    WHO_AM_I, READING_AT, RESET, RESET_S, START_S = 0x0F, 0x20, (0x12, 0x01), 0.00005, 0.08
    DEFAULTS, WRITABLE = {0x12: 0x04}, range(0x10, 0x1A)

    def __init__(self, clock, motion, address=0x6A, identity=0x6C):
        super().__init__(clock, motion, address, identity)

    def is_awake(self):
        return self.registers[0x10] >> 4 and self.registers[0x11] >> 4

    def reading(self):
        assert self.registers[0x12] & 0x04, "without IF_INC a read repeats one register"
        milli_g = (0.061, 0.488, 0.122, 0.244)[self.registers[0x10] >> 2 & 3]
        counts = self.counts(1000 / milli_g, 1000 / (8.75, 17.5, 35, 70)[self.registers[0x11] >> 2 & 3])
        return struct.pack("<7h", 300, *counts[3:], *counts[:3])
