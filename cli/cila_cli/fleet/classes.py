"""`cila fleet classes ...`."""

from typing import TYPE_CHECKING

from cila_cli.fleet.verbs import Verbs

if TYPE_CHECKING:
    from cila_edge.store.history import Edit


def register(fleet_verbs: Verbs) -> None:
    summary = "list the classes, or rename, merge or remove one"
    classes = fleet_verbs.add("classes", lambda fleet, _: fleet.classes.all(), summary, shows="classes")
    verbs = Verbs(classes, required=False, nested=True)

    parser = verbs.add("rename", lambda fleet, a: _said(fleet.classes.rename(a.old, a.new)), "rename a class")
    parser.add_argument("old", metavar="OLD")
    parser.add_argument("new", metavar="NEW")
    parser = verbs.add(
        "merge", lambda fleet, a: _said(fleet.classes.merge(a.old, a.new)), "make one class part of another"
    )
    parser.add_argument("old", metavar="FROM")
    parser.add_argument("new", metavar="INTO")
    parser = verbs.add(
        "remove",
        lambda fleet, a: _said(fleet.classes.remove(a.old)),
        "forget a class, and delete its windows",
    )
    parser.add_argument("old", metavar="NAME")


def _said(edit: "Edit") -> str:
    return f"The class {edit}. The gateway edits its models in its next round, and tells each device."
