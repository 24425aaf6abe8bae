"""Finding the Pico SDK, and building with CMake. A local repository stands in for the makers'."""

import shutil
import subprocess
from dataclasses import replace

import pytest

from cila.errors import CilaError, InputError
from cila_device.board import sdk
from cila_device.board.cmake import cmake_build


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("PICO_SDK_PATH", raising=False)
    monkeypatch.setattr(sdk, "PICO_SDK", replace(sdk.PICO_SDK, repository=(tmp_path / "makers").as_uri()))
    (settings := tmp_path / "gitconfig").write_text(
        '[user]\nname = A\nemail = a@example.org\n[protocol "file"]\nallow = always\n'
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    return tmp_path / "cache/cila"


def git(folder, *words):
    return subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder, name, text):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    for words in ["init"], ["add", "."], ["commit", "-m", text]:
        git(folder, *words)
    return git(folder, "rev-parse", "HEAD").strip()


@pytest.fixture
def makers(tmp_path, monkeypatch):
    """Both it and its submodules have moved on since the pinned commit."""
    commit(library := tmp_path / "library", "version", "pinned")
    commit(makers := tmp_path / "makers", "pico_sdk_init.cmake", "first")
    for name in *sdk.PICO_SDK.submodules, "lib/btstack":
        git(makers, "submodule", "add", library.as_uri(), name)
    pinned = commit(makers, "pico_sdk_init.cmake", "pinned")
    monkeypatch.setattr(sdk, "PICO_SDK", replace(sdk.PICO_SDK, commit=pinned))
    commit(library, "version", "later")
    commit(makers, "pico_sdk_init.cmake", "later")
    return makers


def test_the_pinned_commit_is_fetched_once_with_the_submodules_that_are_needed(makers, monkeypatch):
    folder = sdk.pico_sdk()
    assert (folder / "pico_sdk_init.cmake").read_text() == "pinned"
    assert [each.read_text() for each in folder.glob("lib/*/version")] == ["pinned"] * 4
    shutil.rmtree(makers)
    assert sdk.pico_sdk() == folder
    monkeypatch.setenv("PICO_SDK_PATH", str(folder))
    assert sdk.pico_sdk() == folder


def test_a_fetch_that_fails_half_way_leaves_nothing(makers, tmp_path, cache):
    away = (tmp_path / "library").rename(tmp_path / "away")
    with pytest.raises(CilaError, match="check the network, or set PICO_SDK_PATH"):
        sdk.pico_sdk()
    assert not any(cache.iterdir())
    away.rename(tmp_path / "library")
    assert (sdk.pico_sdk() / "lib/lwip/version").exists()


def test_a_named_sdk_is_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("PICO_SDK_PATH", str(tmp_path))
    with pytest.raises(InputError, match="is not the Pico SDK"):
        sdk.pico_sdk()
    (tmp_path / "pico_sdk_init.cmake").touch()
    (tmp_path / "lib/lwip").mkdir(parents=True)
    with pytest.raises(InputError, match=r"git submodule update --init .*lib/lwip"):
        sdk.pico_sdk()


def test_a_build_is_kept_until_its_sources_or_definitions_change(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(copy NONE)\n"
        "add_custom_command(OUTPUT copy COMMAND cp ${FROM} copy DEPENDS ${FROM})\n"
        "add_custom_target(everything ALL DEPENDS copy)\n"
    )
    with pytest.raises(CilaError, match=r"(?s)did not build.*missing"):
        cmake_build(tmp_path, {"FROM": tmp_path / "one"})
    for name in "one", "two":
        (tmp_path / name).write_text(name)
    one, two = (cmake_build(tmp_path, {"FROM": tmp_path / name}) / "copy" for name in ("one", "two"))
    assert (one.read_text(), two.read_text()) == ("one", "two")
    made = one.stat().st_mtime_ns
    assert (cmake_build(tmp_path, {"FROM": tmp_path / "one"}) / "copy").stat().st_mtime_ns == made
    (tmp_path / "one").write_text("changed")
    assert (cmake_build(tmp_path, {"FROM": tmp_path / "one"}) / "copy").read_text() == "changed"
