"""Tells a data set's training, validation and test splits from classes that happen to have such names."""

import re
from collections import defaultdict
from collections.abc import Collection

from cila.reading.files import Parts

_ENDINGS = "", *(gap + word for gap in ("", "_", "-", " ") for word in ("set", "data"))  # As in test_set.
_HELD_OUT_WORDS = "test", "testing", "val", "valid", "validation", "dev", "holdout", "hold-out"
TRAINING = {word + ending for word in ("train", "training") for ending in _ENDINGS}
HELD_OUT = {word + ending for word in _HELD_OUT_WORDS for ending in _ENDINGS}
_ALSO_CLASSES = {"train", "training", "valid", "dev"}  # Beside bus, resting, invalid or other people's names.
_HELD_OUT_WORD = re.compile(rf"(?<![a-z])({'|'.join(_HELD_OUT_WORDS)})(?![a-z])")


class Splits:
    """The splits among some files, whose paths lead down from the folder that was given."""

    def __init__(self, paths: Collection[Parts]) -> None:
        self._paths = {_folded(path) for path in paths}
        self._folders: dict[Parts, set[str]] = defaultdict(set)  # The sub-folders of each folder.
        self._stems: dict[Parts, set[str]] = defaultdict(set)  # Its files' names up to the first dot.
        for path in self._paths:
            self._stems[path[:-1]].add(path[-1].split(".")[0].strip())
            for depth, name in enumerate(path[:-1]):
                self._folders[path[:depth]].add(name)
        named = [(*above, name) for above, names in self._folders.items() for name in names]
        self._splits = {
            path for path in named if path[-1] in TRAINING | HELD_OUT and not self._is_class(path)
        }

    def other_folders(self, path: Parts) -> list[str]:
        """The folders on the way to a file that are not splits."""
        folded = _folded(path)
        return [name for depth, name in enumerate(path[:-1], 1) if folded[:depth] not in self._splits]

    def is_held_out(self, path: Parts) -> bool:
        """Whether a file lies in a test or validation folder, or is `x_test.csv` beside an `x_train.csv`."""
        path = _folded(path)
        if any(name in HELD_OUT and path[:depth] in self._splits for depth, name in enumerate(path[:-1], 1)):
            return True
        twins = {_HELD_OUT_WORD.sub(name, path[-1]) for name in ("train", "training")} - {path[-1]}
        return any((*path[:-1], twin) in self._paths for twin in twins)

    def _is_class(self, path: Parts) -> bool:
        above, name = path[:-1], path[-1]
        if name not in _ALSO_CLASSES:
            return False
        siblings = self._folders[above] - {name}
        classes = siblings - TRAINING - HELD_OUT - {"unlabelled", "unlabeled"}
        if classes:  # A split holds the same classes as its siblings are, or as the other splits hold.
            return not self._contents(path) & classes.union(
                *(self._contents((*above, split)) for split in siblings - classes)
            )
        takes = all(stem == name or re.search(r"\d", stem) for stem in self._stems[path])
        return not siblings and name != "training" and not self._folders[path] and takes

    def _contents(self, path: Parts) -> set[str]:
        return self._folders[path] | {stem for stem in self._stems[path] if not re.search(r"\d", stem)}


def _folded(path: Parts) -> Parts:
    return tuple(name.strip().casefold() for name in path)
