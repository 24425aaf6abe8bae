"""What happens in the demo, and what is said about it."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from cila.energy import Cost
from cila.errors import CilaError
from cila.messages import Spent
from cila.signal import Segment
from cila.snapshot import Snapshot
from cila_bench.demo.clinic import NAMES, Clinic
from cila_bench.demo.exercises import CREDIT, exercises
from cila_bench.demo.processes import Processes
from cila_bench.demo.watch import WINDOW_S, Watch
from cila_bench.recall import recall
from cila_bench.sensors.streams import sources, split
from cila_edge import dashboard


@dataclass(frozen=True)
class Update:
    """One stage, from its last label until every watch runs the new snapshot."""

    seconds: float
    costs: Sequence[Cost]  # The gateway's.
    spent: Sequence[Spent]  # A watch's, on fetching the snapshot and swapping it in.
    uploaded_bytes: int
    recall: dict[str, float]  # Of each known exercise, in percent, on people who wore no watch.

    @property
    def accuracy(self) -> float:
        return statistics.fmean(self.recall.values())


def forgetting(updates: Sequence[Update]) -> float:
    """How many points the exercises that came before the last update end below their best."""
    return statistics.fmean(
        max(each.recall.get(label, 0.0) for each in updates) - updates[-1].recall.get(label, 0.0)
        for label in updates[-2].recall
    )


class Story:
    """It starts its fleet among `processes`, and gives each line to `say`."""

    def __init__(self, processes: Processes, say: Callable[[str], object], steps: int | None = None) -> None:
        self._say, self._uploaded, self._counted = say, 0, 0
        self._labels, seen, self._unseen = split(exercises(), seed=0)
        say(f"Real smartwatch recordings of seven shoulder exercises ({CREDIT}).")
        say(
            f"{len(sources(seen))} people share the watches {_listed(NAMES)}. "
            f"{len(sources(self._unseen))} more are kept aside, for the scores."
        )
        self.clinic = Clinic(processes, seen, steps)
        say("The gateway, its MQTT broker and the three watches are running, with no model yet.")
        self._link = dashboard.link(self.clinic.fleet.folder)
        say(f"Dashboard: {self._link}")

    def tell(self) -> list[Update]:
        amber, blue, coral = self.clinic.watches
        first, taught, last = self._labels[:3], self._labels[3:5], self._labels[5:]
        self._say(f"\n1. The watches record {_listed(first)}, with labels.")
        updates = [self._record(dict.fromkeys(self.clinic.watches, first))]
        self._say(f"\n2. {amber.name}'s wearers start a new exercise, {taught[0]}, and tell nobody.")
        updates.append(self._notice(taught[0], [amber], updates[-1]))
        self._say(f"\n3. Those of {blue.name} and {coral.name} start another, {taught[1]}.")
        updates.append(self._notice(taught[1], [blue, coral], updates[-1]))
        self._say(f"\n4. All watches record {_listed(last)}, and more of the last two, with labels.")
        lessons = {amber: (*last, taught[1]), blue: (*last, taught[0]), coral: (*last, *taught)}
        return [*updates, self._record(lessons, updates[-1])]

    def stay(self) -> None:
        """Stream in real time until interrupted."""
        self._say(f"\nThe watches go on in real time, until Ctrl-C.\nDashboard: {self._link}")
        self._say(f"From another terminal, try: cila fleet status --fleet {self.clinic.fleet.folder}")
        while True:
            for watch in self.clinic.watches:
                watch.carry_on(self._labels)
            self.clinic.pause(WINDOW_S)

    def _record(self, lessons: Mapping[Watch, Sequence[str]], before: Update | None = None) -> Update:
        windows = sum(
            len(watch.play(watch.recordings(labels), labelled=True)) for watch, labels in lessons.items()
        )
        return self._update(windows, before)

    def _notice(self, label: str, watches: Sequence[Watch], before: Update) -> Update:
        """These watches meet a new exercise, and the operator names only what they report."""
        starts_s = self.clinic.times_s()
        for watch in watches:
            self._show(watch, "sees it", watch.recordings([label])[:-1])
        alerts, groups = self.clinic.noticed(starts_s)
        if not groups:
            raise CilaError(f"No watch noticed {label}, so the demo has nothing to label.")
        for name in sorted({alert.device for alert in alerts}):
            self._say(f"   {name} notices by itself that this is new, and raises an alert.")
        for group in groups:
            devices = " and ".join(group.devices)
            self._say(f"   The labelling queue offers {group.seconds:.0f} s of it from {devices}.")
        windows = sum(self.clinic.label(group, label) for group in groups)
        self._say("   An operator names what is offered, and each watch learns its part on the spot.")
        for watch in watches:
            self._show(watch, "sees it on another arm", watch.recordings([label])[-1:])
        update = self._update(windows, before)
        for watch in self.clinic.watches:
            if watch not in watches:
                self._show(watch, "was never taught it", watch.recordings([label]))
        return update

    def _show(self, watch: Watch, doing: str, segments: Sequence[Segment]) -> None:
        self._say(f"   {watch.name} {doing}, and says: {_shares(self.clinic.tries(watch, segments))}")

    def _update(self, windows: int, before: Update | None) -> Update:
        fleet, start_s = self.clinic.fleet, time.monotonic()
        self._say(f"   The gateway gets {windows} labelled windows, and trains...")
        self._uploaded += windows
        self.clinic.settle(self._uploaded)
        for entry in fleet.quarantine():
            self._say(
                f"   Its gate objects: {entry.model.reason} The labels are right, so the operator overrules."
            )
            self.clinic.overrule(entry.model)
        seconds, snapshot = time.monotonic() - start_s, Snapshot(fleet.snapshot())
        models = [each for each in fleet.models() if each.id > self._counted]
        self._counted = models[0].id
        update = Update(
            seconds,
            [cost for each in models if each.history.training for cost in each.history.training.costs],
            fleet.status().devices[0].spent,
            windows * 4 * snapshot.metadata.signal.window * len(snapshot.metadata.signal.channels),
            recall(snapshot, self._unseen),
        )
        self._say(f"   After {seconds:.0f} s all watches run the new signed int8 snapshot.")
        if before:
            kept = statistics.fmean(update.recall[label] for label in before.recall)
            self._say(
                f"   On unseen people, the older exercises go from {before.accuracy:.0f}% to {kept:.0f}%."
            )
        return update


def _shares(answers: Counter[str]) -> str:
    return ", ".join(f"{label} {count / answers.total():.0%}" for label, count in answers.most_common())


def _listed(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}"
