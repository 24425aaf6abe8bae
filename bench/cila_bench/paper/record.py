"""What one method has done so far on one stream, and the checkpoint that holds it."""

import statistics
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import safetensors.torch
import torch
from torch import Tensor

from cila.files import write_atomically
from cila.formats import Format
from cila_bench.paper.theory.audit import Reading

FORMAT = Format("paper run", 1, "delete it to start that run again")


@dataclass
class Record:
    """The matrices and the readings gain an entry with each task."""

    recipe: str  # A digest of the settings, so that a run never resumes under others.
    accuracy: list[list[float]] = field(default_factory=list)  # Class-IL or Domain-IL.
    task_accuracy: list[list[float]] = field(default_factory=list)  # Task-IL.
    readings: dict[int, list[Reading]] = field(default_factory=dict)  # By the number of negatives.
    whole_accuracy: list[float] = field(default_factory=list)  # At the end, where the rows are of samples.
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    buffer_bytes: int = 0
    stored_bytes: int = 0  # All that is kept beside the encoder.
    checksum: str = FORMAT.blank_checksum
    format: int = FORMAT.version

    @property
    def final_accuracy(self) -> float:
        return statistics.fmean(self.whole_accuracy or self.accuracy[-1])


def save(path: Path, record: Record, tensors: dict[str, Tensor]) -> None:
    parts = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    parts["record"] = torch.tensor(list(msgspec.json.encode(record)), dtype=torch.uint8)
    write_atomically(path, FORMAT.with_checksum(safetensors.torch.save(parts)))


def load(path: Path) -> tuple[Record, dict[str, Tensor]]:
    FORMAT.verify(data := path.read_bytes(), path)
    try:
        tensors = safetensors.torch.load(data)
        text = tensors.pop("record").numpy().tobytes()
    except (safetensors.SafetensorError, KeyError) as error:
        raise FORMAT.damaged(path) from error
    return replace(FORMAT.decode(text, Record, path), checksum=FORMAT.blank_checksum), tensors
