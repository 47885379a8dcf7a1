"""Makes an environment take Ortolan for ONNX Runtime for good.

It adds a distribution named onnxruntime, so that pip and uv count that requirement as met. Its one file is a .pth,
which puts the package in _site on the path. That comes after the environment's own packages, so it never hides an ONNX
Runtime that is installed later.
"""

import importlib.metadata
import importlib.util
import os
import shutil
import sysconfig
from pathlib import Path

from ortolan._install import SITE

_INSTALLER = "ortolan"
_PATH_FILE = "ortolan_for_onnxruntime.pth"
_UNDO = "python -m ortolan.dropin --undo"


class Refusal(Exception):
    """Nothing was changed."""


def add() -> str:
    """Returns what to tell the user."""
    _check_alone()
    remove()
    folder = Path(sysconfig.get_path("purelib"))
    (metadata,) = Path(SITE).glob("onnxruntime-*.egg-info")
    record = f"{metadata.stem}.dist-info"
    # A relative path moves with the environment, and has no letter that a .pth file's encoding might lack.
    site = os.path.relpath(SITE, folder) if Path(SITE).is_relative_to(folder) else SITE
    files = {
        f"{record}/INSTALLER": f"{_INSTALLER}\n",
        f"{record}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{record}/METADATA": metadata.read_text().rstrip() + "\nRequires-Dist: ortolan\n",
        _PATH_FILE: f"{site}\n",
    }
    files[f"{record}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{record}/RECORD"])
    (folder / record).mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    return f"In {folder}, 'import onnxruntime' now gives Ortolan. Run '{_UNDO}' before you uninstall Ortolan."


def remove() -> str:
    """Returns what to tell the user."""
    folder = Path(sysconfig.get_path("purelib"))
    records = [path.parent for path in folder.glob("onnxruntime-*/INSTALLER") if path.read_text().strip() == _INSTALLER]
    (folder / _PATH_FILE).unlink(missing_ok=True)
    for record in records:
        shutil.rmtree(record)
    if not records:
        return f"Ortolan did not stand in for ONNX Runtime in {folder}."
    return "Ortolan no longer stands in for ONNX Runtime. If a library needs that, run 'pip install onnxruntime'."


def _check_alone() -> None:
    # ONNX Runtime's other builds, such as onnxruntime-gpu, install the same package.
    owners = sorted(
        each.name
        for each in importlib.metadata.distributions()
        if any(file.as_posix() == "onnxruntime/__init__.py" for file in each.files or ())
    )
    if owners:
        raise Refusal(
            f"ONNX Runtime is installed here, and Ortolan does not overwrite it. "
            f"Run 'pip uninstall {' '.join(owners)}', and then this again."
        )
    spec = importlib.util.find_spec("onnxruntime")
    if spec is not None and spec.origin is not None and not Path(spec.origin).is_relative_to(SITE):
        raise Refusal(f"'import onnxruntime' finds {spec.origin}. Remove that package, and run this again.")
