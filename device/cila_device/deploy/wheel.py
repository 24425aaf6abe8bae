"""The running Cila, packed as a wheel again, so that a board gets exactly this code and not an index's."""

import hashlib
import io
import zipfile
from base64 import urlsafe_b64encode
from importlib import metadata, resources
from pathlib import Path

PACKAGES = "cila", "cila_train", "cila_export", "cila_device", "cila_edge", "cila_cli"


def own_wheel() -> tuple[str, bytes]:
    """Its name and contents. A checkout and an installed wheel give the same, with no build tools."""
    distribution = metadata.distribution("cila")
    stem = f"cila-{distribution.version}"
    files = {
        f"{stem}.dist-info/{name}": (distribution.read_text(name) or "").encode()
        for name in ("METADATA", "WHEEL", "entry_points.txt", "licenses/LICENSE")
    }
    for package in PACKAGES:
        folder = Path(str(resources.files(package)))
        for file in sorted(folder.rglob("*")):
            if file.is_file() and "__pycache__" not in file.parts:
                files[file.relative_to(folder.parent).as_posix()] = file.read_bytes()
    record = f"{stem}.dist-info/RECORD"
    rows = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[record] = "".join([*rows, f"{record},,\n"]).encode()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    return f"{stem}-py3-none-any.whl", archive.getvalue()


def cpu_torch() -> str:
    """The CPU build of the torch that Cila pins. The default build would bring CUDA, even to a Pi."""
    pins = (line.partition(";")[0].strip() for line in metadata.requires("cila") or [])
    return next(pin for pin in pins if pin.startswith("torch==")) + "+cpu"


def _digest(data: bytes) -> str:
    return urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
