"""Weights and prototypes as bytes, and back. What comes back is well formed and finite."""

import safetensors.torch
import torch

from cila.errors import InputError
from cila.labels import label_key, spelled
from cila_edge.federation.messages import Labelled, Shared
from cila_export.calibrate import Ranges
from cila_export.sharing import GlobalModel
from cila_export.state import MAX_CLASSES
from cila_train.checkpoint import prototype_tensors, restored_prototypes
from cila_train.sharing import Classes, Weights


def pack(tensors: Weights) -> bytes:
    return safetensors.torch.save({name: each.contiguous() for name, each in tensors.items()})


def unpack(data: bytes) -> Weights:
    try:
        tensors = safetensors.torch.load(data)
    except (safetensors.SafetensorError, KeyError) as error:
        raise InputError("Its tensors are damaged.") from error
    if not all(each.dtype in (torch.float32, torch.int64) for each in tensors.values()):
        raise InputError("Its tensors are of the wrong type.")
    if not all(each.isfinite().all() for each in tensors.values()):
        raise InputError("It holds NaN or infinity.")
    return tensors


def pack_classes(classes: Classes) -> Labelled:
    tensors = prototype_tensors(classes.prototypes)
    return Labelled(classes.labels, pack({name: each.float() for name, each in tensors.items()}))


def unpack_classes(packed: Labelled) -> Classes:
    tensors, count = unpack(packed.tensors), len(packed.labels)
    if not 0 < count <= MAX_CLASSES or len(set(map(label_key, packed.labels))) < count:
        raise InputError(f"It must name 1 to {MAX_CLASSES} classes, each once.")
    features = tensors.get("means", torch.empty(0)).numel() // count
    shapes = {"means": (count, features), "counts": (count,), "covariance": (features * (features + 1) // 2,)}
    if {name: each.shape for name, each in tensors.items()} != shapes or tensors["counts"].min() <= 0:
        raise InputError("Its prototypes are malformed.")
    return Classes(tuple(map(spelled, packed.labels)), restored_prototypes(tensors))


def unpack_global_model(shared: Shared) -> GlobalModel:
    others = unpack_classes(shared.others) if shared.others else None
    return GlobalModel(
        unpack(shared.encoder), others, Ranges(torch.tensor(shared.peaks), shared.unknown_threshold)
    )
