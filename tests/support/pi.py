"""A Raspberry Pi's processor under QEMU, with Debian's Python and the plain install's aarch64 wheels."""

import os
from pathlib import Path

from cila_device.deploy.wheel import PACKAGES

PROJECT = Path(__file__).parents[2]
SYSTEM = PROJECT / ".venv-pi"
PARTS = {"cortex-a53": 0xD03, "cortex-a72": 0xD08}  # Of a Pi 3 or Zero 2, and of a Pi 4.


def python_on(processor, folder):
    """The command that starts Python there, with the working tree's Cila."""
    assert (SYSTEM / "installed").exists(), "run: make emulated-pi"
    (root := folder / processor / "proc").mkdir(parents=True)
    root = root.parent
    for name in "lib", "usr":
        (root / name).symlink_to(SYSTEM / name)
    # onnxruntime crashes on import unless this agrees with what the processor itself says.
    (root / "proc/cpuinfo").write_text(
        "".join(
            f"processor\t: {core}\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\n"
            f"CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: {PARTS[processor]:#x}\n"
            "CPU revision\t: 3\n\n"
            for core in range(os.cpu_count())
        )
    )
    path = ":".join(str(next(PROJECT.glob(f"*/{package}/__init__.py")).parents[1]) for package in PACKAGES)
    emulator = "qemu-aarch64-static", "-cpu", processor, "-L", str(root), "-E", f"PYTHONPATH={path}"
    return [*emulator, "-U", "PYTHONDONTWRITEBYTECODE", str(SYSTEM / "usr/bin/python3"), "-P", "-s"]
