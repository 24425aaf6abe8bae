"""A classifier with a buffer: what the replay methods share."""

import torch
from torch import Tensor

from cila_bench.methods.fine_tuning import FineTuning
from cila_train.examples import Examples
from cila_train.replay import rank_in_group

BUFFER = "replay."


class Rehearsal(FineTuning):
    """The buffer is a table in `memory`, with a row for each example and the columns that a method needs."""

    @property
    def kept(self) -> int:
        return len(self.memory.get(f"{BUFFER}inputs", ()))

    def column(self, name: str) -> Tensor:
        return self.memory[BUFFER + name]

    def recall(self, rows: Tensor | slice) -> Examples:
        return Examples(*(self.column(name)[rows] for name in ("inputs", "classes", "sources")))

    def draw(self, count: int) -> Tensor:
        """At most `count` different rows."""
        return torch.randperm(self.kept, generator=self.generator)[:count]

    def draw_for(self, batch: Examples) -> Tensor:
        """The rows to replay beside `batch`."""
        return self.draw(self.settings.replay_batch or len(batch))

    def append(self, examples: Examples, **columns: Tensor) -> None:
        for name, values in (vars(examples) | columns).items():
            values = values.detach().to(self.device)
            self.memory[BUFFER + name] = torch.cat([self.memory.get(BUFFER + name, values[:0]), values])

    def keep(self, rows: Tensor) -> None:
        self.memory |= {name: part[rows] for name, part in self.memory.items() if name.startswith(BUFFER)}

    def offer(self, examples: Examples, **columns: Tensor) -> None:
        """Reservoir sampling: every example draws a random key, and those with the lowest stay."""
        self.append(examples, lots=torch.rand(len(examples), generator=self.generator), **columns)
        self.keep(self.column("lots").argsort(stable=True)[: self.settings.replay_windows])

    @property
    def next_increment(self) -> int:
        return int(self.column("increment").max()) + 1 if self.kept else 0

    def share(self, examples: Examples, number: int, **columns: Tensor) -> None:
        """Take in examples of increment `number`. Each class of each increment gets an equal share."""
        keys = torch.rand(len(examples), generator=self.generator)
        self.append(examples, lots=keys, increment=torch.full_like(examples.classes, number), **columns)
        groups, keys = self.column("increment") * len(self.seen) + self.column("classes"), self.column("lots")
        self.keep(
            (rank_in_group(groups.cpu(), keys.cpu()) + keys.cpu()).argsort()[: self.settings.replay_windows]
        )
