"""Other people's C libraries, fetched from their makers at a pinned commit."""

import logging
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cila.errors import CilaError
from cila.files import locked
from cila_device.board.cmake import cache_folder
from cila_device.board.ports import tool

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pinned:
    name: str
    variable: str  # Of the environment. It names a copy to use instead.
    repository: str
    version: str
    commit: str
    submodules: tuple[str, ...] = ()

    def folder(self) -> Path:
        """The one that the variable names, or else a copy of the pinned commit, which is fetched once."""
        if named := os.environ.get(self.variable):
            return Path(named).resolve()
        folder = cache_folder() / f"{Path(self.repository).stem.lower()}-{self.commit[:12]}"
        with locked(folder.parent):
            if not folder.exists():
                self._fetch(folder)
        return folder

    def _fetch(self, folder: Path) -> None:
        """The commit pins the submodules too. `folder` appears only once it is whole."""
        log.info("Fetching %s %s into %s; this is needed only once...", self.name, self.version, folder)
        with tempfile.TemporaryDirectory(dir=folder.parent) as drafts:
            (draft := Path(drafts) / folder.name).mkdir()
            self._git(draft, "init")
            self._git(draft, "remote", "add", "origin", self.repository)
            self._git(draft, "fetch", "--depth=1", "origin", self.commit)
            self._git(draft, "checkout", self.commit)
            self._git(draft, "submodule", "update", "--init", "--depth=1", *self.submodules)
            draft.rename(folder)

    def _git(self, folder: Path, *words: str) -> None:
        result = subprocess.run([tool("git", "git"), *words], cwd=folder, capture_output=True, text=True)
        if result.returncode:
            raise CilaError(
                f"Could not fetch {self.name}; check the network, or set {self.variable} to a copy of "
                f"version {self.version}.\n{result.stderr.strip()}"
            )
