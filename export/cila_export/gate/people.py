"""Who made each recording, as far as the names of files and folders tell."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from cila.labels import label_key
from cila.signal import Segment

PERSON = re.compile(r"(?<![a-z])(?:person|subject|participant|user|wearer|p)[-_ ]?(\d+)", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]+")


def people_of(segments: Sequence[Segment]) -> list[str] | None:
    """The person of each labelled segment, or None unless their files' names show several people."""
    paths = {source: Path(source).absolute() for source in {each.source for each in segments}}
    top = os.path.commonpath([path.parent for path in paths.values()])
    stems = {source: str(path.relative_to(top).with_suffix("")) for source, path in paths.items()}
    names = [stems[each.source] for each in segments]
    return _numbered(names) or _named(names, [str(each.label) for each in segments])


def _numbered(names: list[str]) -> list[str] | None:
    """As in `walk/person3-1` or `Subject_03/walk`."""
    people = [f"person{int(found[1])}" for name in names if (found := PERSON.search(name))]
    return people if len(people) == len(names) and len(set(people)) > 1 else None


def _named(names: list[str], labels: list[str]) -> list[str] | None:
    """As in `walk/anna-2` or `walk.anna`: the first word beside the label, if each has several labels."""
    people, done = [], defaultdict(set)
    for name, label in zip(names, labels, strict=True):
        own = _WORD.findall(label_key(label))
        people.append(next((word for word in _WORD.findall(label_key(name)) if word not in own), ""))
        done[people[-1]].add(label)
    # Two such words are as likely to be `train` and `val`, or `left` and `right`.
    return people if "" not in done and len(done) > 2 and min(map(len, done.values())) > 1 else None
