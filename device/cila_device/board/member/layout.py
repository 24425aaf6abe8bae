"""A member's limits and its settings block. docs/formats/board.md describes them."""

from ctypes import LittleEndianStructure, c_char, c_float, c_uint8, c_uint16, c_uint32

MEMBER_FORMAT = 1
SETTINGS_BYTES = 4096
MAX_SENSOR_CHANNELS = 16
UP_FRAME_BYTES = 13_312  # It holds a window of 3,072 values.
# Where the emulator has these, from the start of its flash. A flashed image follows the settings.
EMULATED_SETTINGS_AT, EMULATED_WIRING_AT = 2**21, 2**22
QUEUE_VALUES = 65_536


class MemberSettings(LittleEndianStructure):
    """All that a member is flashed with. Text ends in a zero. `device` is empty if it runs alone."""

    _fields_ = (
        ("checksum", c_uint32),
        ("format", c_uint32),
        ("rate_hz", c_float),
        ("settle_s", c_float),
        ("sensitivity", c_float),
        ("power_w", c_float),
        ("channels", c_uint16),
        ("window", c_uint16),
        ("signal_bytes", c_uint16),
        ("broker_port", c_uint16),
        ("feed", c_uint8 * MAX_SENSOR_CHANNELS),
        ("signal", c_uint8 * 512),
        ("wifi_name", c_char * 36),
        ("wifi_password", c_char * 68),
        ("device", c_char * 64),
        ("fleet", c_char * 16),
        ("secret", c_uint8 * 32),
        ("board_key", c_uint8 * 65),
        ("is_pinned", c_uint8),
        ("hosts", c_char * 510),
        ("username", c_char * 128),
        ("password", c_char * 128),
        ("ca", c_char * 2488),
    )


class Wiring(LittleEndianStructure):
    """Memory that the emulator shares with its host, in place of a sensor, a power switch and a meter."""

    _fields_ = (
        ("seed", c_uint8 * 64),
        ("starts", c_uint32),
        ("flash_operations", c_uint32),
        ("reset_at", c_uint32),
        ("busy_us", c_uint32),
        ("network_bytes", c_uint32),
        ("stack_bytes", c_uint32),
        ("rate_hz", c_float),
        ("queued", c_uint32),
        ("taken", c_uint32),
        ("queue", c_float * QUEUE_VALUES),
    )
