"""On-device continual learning for fleets of sensor devices.

`Model` learns and exports a `Snapshot`, a `Head` runs one on a device, and `Fleet` operates a gateway.
Each is imported when it is first used, so a device needs no torch.
"""

import importlib
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cila.head import Head
    from cila.snapshot import Snapshot
    from cila_edge.fleet import Fleet
    from cila_export.model import Model

__all__ = ["Fleet", "Head", "Model", "Snapshot"]
_HOMES = {
    "Fleet": "cila_edge.fleet",
    "Head": "cila.head",
    "Model": "cila_export.model",
    "Snapshot": "cila.snapshot",
}
_EXTRAS = {"Fleet": "gateway", "Model": "train"}

# onnxruntime would report to its maker. It reads this when imported, so use `cila.snapshot.open_session`.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'cila' has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(_HOMES[name]), name)
    except ModuleNotFoundError as error:
        if extra := _EXTRAS.get(name):
            error.add_note(f"cila.{name} needs the extra {extra}; run: pip install 'cila[{extra}]'")
        raise


def __dir__() -> list[str]:
    return __all__
