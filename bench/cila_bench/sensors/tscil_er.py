"""Experience replay on TSCIL's network, with the defaults of TSCIL's own code for its schedule."""

from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from tqdm import trange

from cila.signal import Segment
from cila_bench.methods.variants import Variant
from cila_bench.sensors.contestant import Footprint, back_to_back, blank_window, count_macs
from cila_bench.sensors.streams import Stream
from cila_bench.sensors.tscil_network import TscilNetwork
from cila_train.examples import Examples
from cila_train.replay import Replay

BATCH = 32  # Of new windows, beside as many replayed ones.
MAX_EPOCHS, PATIENCE_EPOCHS, FAST_EPOCHS = 100, 20, 15
LEARNING_RATE = 1e-3  # A tenth of it after `FAST_EPOCHS`.
VALIDATION_SHARE = 0.1


class TscilReplay:
    def __init__(self, stream: Stream, settings: Variant) -> None:
        self._stream, self._replay_windows = stream, settings.replay_windows
        self._generator = torch.Generator().manual_seed(settings.seed)
        self._network = TscilNetwork(len(stream.signal.channels), len(stream.labels)).eval()
        self._replay: Replay | None = None
        self._classes = 0
        self._max_epochs = round(settings.epochs[0]) if settings.epochs else MAX_EPOCHS
        self.epochs = 0

    def learn(self, segments: Sequence[Segment]) -> None:
        """Train until the loss on a part of the increment stops falling, and go back to its lowest."""
        new = back_to_back(segments, self._stream)
        self._classes = max(self._classes, int(new.classes.max()) + 1)
        new, held = new[self._shuffled(len(new))], max(1, round(VALIDATION_SHARE * len(new)))
        validation, training = new[:held], new[held:]
        optimiser = torch.optim.Adam(self._network.parameters(), LEARNING_RATE)
        best_loss, best_epoch, best = torch.inf, 0, deepcopy(self._network)
        for epoch in trange(self._max_epochs, desc="Epochs", leave=False, disable=None):
            optimiser.param_groups[0]["lr"] = LEARNING_RATE / (1 if epoch < FAST_EPOCHS else 10)
            self._epoch(training, optimiser)
            loss = cross_entropy(self._scores(validation.inputs), validation.classes).item()
            if loss < best_loss:
                best_loss, best_epoch, best = loss, epoch, deepcopy(self._network)
            elif epoch - best_epoch == PATIENCE_EPOCHS:
                break
        self._network = best
        replay = (self._replay or Replay(new[:0], torch.empty(0))).offered(training, self._generator)
        self._replay = replay[replay.keys.argsort(stable=True)[: self._replay_windows]]

    def predict(self, windows: Tensor) -> Tensor:
        return self._scores(windows).argmax(1)

    @torch.no_grad()
    def embed(self, windows: Tensor) -> Tensor:
        body = nn.Sequential(*list(self._network)[:-1])
        return torch.cat([body(part) for part in windows.split(BATCH)])

    def footprint(self) -> Footprint:
        assert self._replay is not None
        kept = {
            "replay.inputs": self._replay.examples.inputs,
            "replay.classes": self._replay.examples.classes,
        }
        macs = count_macs(self._network, lambda: self._scores(blank_window(self._stream)))
        return Footprint.of(kept | self._network.state_dict(), macs)

    def _epoch(self, new: Examples, optimiser: torch.optim.Optimizer) -> None:
        self._network.train()
        for rows in self._shuffled(len(new)).split(BATCH):
            batches = [new[rows]]
            if self._replay and len(old := self._replay.examples):
                batches.append(old[self._shuffled(len(old))[:BATCH]])
            optimiser.zero_grad()
            losses = [cross_entropy(self._network(b.inputs)[:, : self._classes], b.classes) for b in batches]
            torch.stack(losses).sum().backward()
            nn.utils.clip_grad_norm_(self._network.parameters(), 1.0)
            optimiser.step()
        self._network.eval()
        self.epochs += 1

    @torch.no_grad()
    def _scores(self, windows: Tensor) -> Tensor:
        return torch.cat([self._network(part) for part in windows.split(BATCH)])[:, : self._classes]

    def _shuffled(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self._generator)
