"""Which torch `make install` takes, from indexes on disk that offer empty builds of it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pip
import pytest

from cila_device.deploy.wheel import cpu_torch
from linux_board import offer_torch, program

ROOT = Path(__file__).parents[1]
CPU = cpu_torch().removeprefix("torch==")
CUDA = CPU.removesuffix("+cpu")


@pytest.fixture
def install(tmp_path):
    """Prepares the environment, asks for torch as Cila's own requirements do, and gives the build."""
    for name in "Makefile", "pyproject.toml":
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/pip").symlink_to(Path(pip.__file__).parent)  # Quicker than installing it.
    program(tmp_path, "python3", f'[ "$1" = -m ] && set -- "$@" --without-pip; exec {sys.executable} "$@"')
    program(tmp_path, "nvidia-smi", "exit 9")  # As with a driver and no card.
    offer_torch(tmp_path / "pypi", CUDA)
    environment = {
        "PATH": f"{tmp_path}/bin:{os.defpath}",
        "PYTHONPATH": tmp_path / "bin",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": (tmp_path / "pypi").as_uri(),
    }

    def install(*variables):
        make = "make", ".venv/prepared", f"TORCH_INDEX={(tmp_path / 'pytorch').as_uri()}", *variables
        for command in make, (".venv/bin/python", "-m", "pip", "install", f"torch=={CUDA}"):
            result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
            if result.returncode:
                return result.stderr
        return next(tmp_path.glob(".venv/lib/*/*/torch-*")).stem.removeprefix("torch-")

    return install


@pytest.mark.parametrize("index", ["pytorch", "pypi"])
def test_with_no_card_it_takes_the_cpu_build_from_either_index(install, tmp_path, index):
    offer_torch(tmp_path / index, CPU)
    assert install() == CPU


def test_with_a_card_it_takes_the_cuda_build(install, tmp_path):
    offer_torch(tmp_path / "pytorch", CPU)
    program(tmp_path, "nvidia-smi", "echo GPU 0")
    assert install() == CUDA


def test_with_no_cpu_build_in_reach_it_takes_cuda_only_when_told_to(install):
    assert "TORCH=pypi" in install()
    assert install("TORCH=pypi") == CUDA


def test_a_32_bit_system_is_refused_before_anything_is_made(install, tmp_path):
    program(tmp_path, "python3", f'exec {sys.executable} -c "import sys; sys.maxsize = 2**31 - 1; $2"')
    assert "needs a 64-bit system and Python, since torch" in install()
    assert not (tmp_path / ".venv").exists()
