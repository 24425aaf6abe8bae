"""A softmax classifier that just keeps training: the lower bound, and the loop that the others extend."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from tqdm import tqdm

from cila_bench.methods import Setup
from cila_train.examples import Examples
from cila_train.optimiser import Optimiser


class FineTuning:
    updates = 1  # Of the weights, for each batch.

    def __init__(self, setup: Setup) -> None:
        self.encoder, self.views, self.settings = setup.encoder, setup.views, setup.settings
        self.generator = torch.Generator().manual_seed(self.settings.seed)
        self.device = next(self.encoder.parameters()).device
        self.head = nn.Linear(self.encoder.width, setup.classes)
        nn.init.normal_(self.head.weight, std=0.01, generator=self.generator)
        nn.init.zeros_(self.head.bias)
        self.network = nn.Sequential(self.encoder, self.head).to(self.device).eval()
        self.seen = torch.zeros(setup.classes, dtype=torch.bool)
        self.memory: dict[str, Tensor] = {}  # Whatever else a method carries to the next increment.

    def learn(self, new: Examples) -> None:
        first = not self.seen.any()
        if first:
            self.encoder.calibrate(new.inputs)
        self.seen[new.classes.cpu()] = True
        steps = self.settings.steps_for(len(new), first=first)
        optimiser = self.settings.optimiser_type(
            self.network.parameters(), self.settings, steps * self.updates
        )
        self.network.train()
        for batch in tqdm(self.batches(new, steps), "Learning", steps, leave=False, disable=None):
            self.update(optimiser, batch)
        self.network.eval()

    def update(self, optimiser: Optimiser, batch: Examples) -> None:
        optimiser.step(self.loss(batch))

    def loss(self, batch: Examples) -> Tensor:
        return self.error(self.logits(batch.inputs), batch.classes)

    def error(self, logits: Tensor, classes: Tensor) -> Tensor:
        """By default among the classes so far: those to come, if pushed down, are slow to learn."""
        return cross_entropy(logits if self.settings.all_outputs else self.masked(logits), classes)

    def masked(self, logits: Tensor) -> Tensor:
        return logits.masked_fill(~self.seen.to(logits.device), -torch.inf)

    def batches(self, examples: Examples, steps: int) -> Iterator[Examples]:
        """Shuffled passes over `examples`."""
        order = torch.empty(0, dtype=torch.long)
        for _ in range(steps):
            if len(order) < self.settings.batch:
                order = torch.cat([order, torch.randperm(len(examples), generator=self.generator)])
            yield examples[order[: self.settings.batch]]
            order = order[self.settings.batch :]

    def sample(self, examples: Examples, count: int) -> Examples:
        """At most `count` different examples."""
        return examples[torch.randperm(len(examples), generator=self.generator)[:count]]

    def logits(self, inputs: Tensor) -> Tensor:
        """For training: of one random view of each input."""
        features = self.encoder.learned(self.views(inputs, self.generator))
        logits: Tensor = self.head(features[:, -self.encoder.width :])
        return logits

    @torch.no_grad()
    def scores(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder.features(inputs, self.encoder).to(self.device))
        return self.masked(logits.cpu())

    def tensors(self) -> dict[str, Tensor]:
        found = {f"network.{name}": tensor for name, tensor in self.network.state_dict().items()}
        return found | self.memory | {"generator": self.generator.get_state(), "seen": self.seen}

    def restore(self, saved: dict[str, Tensor]) -> None:
        rest = dict(saved)
        self.network.load_state_dict(
            {name: rest.pop(f"network.{name}") for name in self.network.state_dict()}
        )
        self.generator.set_state(rest.pop("generator"))
        self.seen = rest.pop("seen")
        self.memory = {name: tensor.to(self.device) for name, tensor in rest.items()}
