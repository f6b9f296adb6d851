"""Pack the running copy of shardwright for workers, whether it is a checkout or an installed package."""

import base64
import hashlib
import os
import re
import zipfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from beam_pipeline import __version__
from beam_pipeline.errors import UsageError
from beam_pipeline.images.codecs import PACKAGES


def build_wheel(codecs: dict[str, str], folder: str, uses_s3: bool = False, further: Sequence[str] = ()) -> str:
    """Write a wheel that pins the codecs to the launcher's versions. It needs no build tools and no network."""
    package = Path(__file__).parent.parent
    files = {
        f"beam_pipeline/{Path(parent, name).relative_to(package).as_posix()}": Path(parent, name).read_bytes()
        for parent, _, names in os.walk(package, followlinks=True)  # in a checkout, transforms is a link
        for name in names
        if name.endswith((".py", ".css", ".html"))
    }
    pins = [f"{name}=={codecs[name]}" for name in PACKAGES if name in codecs]
    requirements = [*pins, *_dependencies(uses_s3), *further]
    files["shardwright/__init__.py"] = _lines("from beam_pipeline import __all__, __getattr__, __version__")
    info = f"shardwright-{__version__}.dist-info"
    header = ["Metadata-Version: 2.1", "Name: shardwright", f"Version: {__version__}"]
    files[f"{info}/METADATA"] = _lines(*header, *(f"Requires-Dist: {name}" for name in requirements))
    files[f"{info}/WHEEL"] = _lines("Wheel-Version: 1.0", "Root-Is-Purelib: true", "Tag: py3-none-any")
    listed = (f"{name},sha256={_digest(data)},{len(data)}" for name, data in sorted(files.items()))
    files[f"{info}/RECORD"] = _lines(*listed, f"{info}/RECORD,,")
    path = os.path.join(folder, f"shardwright-{__version__}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in sorted(files.items()):
            wheel.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return path


def _dependencies(uses_s3: bool) -> list[str]:
    """Ours, except for the codecs, which are pinned, and Beam, which must stay as the runner chose it."""
    try:
        declared = metadata.requires("shardwright") or []
    except metadata.PackageNotFoundError:
        raise UsageError(
            "shardwright is not installed, so what its workers need is unknown; run `pip install -e .` in the checkout"
        ) from None
    if uses_s3:
        declared = [re.sub(r"""; *extra == ["']s3["']""", "", line) for line in declared]
    return [line for line in declared if "extra ==" not in line and _name(line) not in (*PACKAGES, "apache-beam")]


def _name(requirement: str) -> str:
    name, *_ = re.split(r"[^\w.-]", requirement)
    return re.sub("[._]", "-", name).lower()


def _lines(*lines: str) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
