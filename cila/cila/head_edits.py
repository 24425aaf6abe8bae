"""Renaming, merging and forgetting the classes that a head file was taught."""

from pathlib import Path

from cila.class_edits import checked_edit, known_label
from cila.files import locked
from cila.head_file import StoredHead


def edit_lessons(path: Path | str, old: str, new: str | None, *, merge: bool = False) -> str:
    """Rename the class `old`, or `merge` it into `new`, or with None forget it. Says what was done.

    A new name may be one of the snapshot's classes, which the lessons then adapt.
    """
    StoredHead.read(path := Path(path))  # So that a mistyped folder is refused, and is not made.
    with locked(path.parent):
        head = StoredHead.read(path)
        labels = list(dict.fromkeys(lesson.label for lesson in head.lessons))
        description = checked_edit(labels, old, new, merge=merge)
        head.relabelled(known_label(labels, old), new).write(path)
    return description
