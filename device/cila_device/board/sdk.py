"""The Raspberry Pi Pico SDK, which also brings lwIP and Mbed TLS."""

from pathlib import Path

from cila.errors import InputError
from cila_device.board.fetching import Pinned

PICO_SDK = Pinned(
    "the Pico SDK",
    "PICO_SDK_PATH",
    "https://github.com/raspberrypi/pico-sdk.git",
    "2.2.0",
    "a1438dff1d38bd9c65dbd693f0e5db4b9ae91779",
    ("lib/cyw43-driver", "lib/lwip", "lib/mbedtls", "lib/tinyusb"),
)


def pico_sdk() -> Path:
    """The folder that PICO_SDK_PATH names, or else a copy of the pinned commit, which is fetched once."""
    folder = PICO_SDK.folder()
    if not (folder / "pico_sdk_init.cmake").is_file():
        raise InputError(f"{folder} is not the Pico SDK; correct PICO_SDK_PATH, or unset it.")
    if missing := [name for name in PICO_SDK.submodules if not any((folder / name).glob("*"))]:
        raise InputError(
            f"The Pico SDK in {folder} lacks submodules; there, run: "
            f"git submodule update --init {' '.join(missing)}"
        )
    return folder
