"""`ortolan.dropin --permanent`, in a new environment that has only Ortolan's own requirements."""

import subprocess
import sys
import venv
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import ortolan

pytestmark = pytest.mark.linux

IS_OURS = "import onnxruntime, ortolan; assert onnxruntime.InferenceSession is ortolan.InferenceSession"


class Environment:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.python = folder / "bin/python"
        (self.site,) = folder.glob("lib/*/site-packages")
        for module in (np, ml_dtypes, ortolan):
            package = Path(module.__file__).parent
            for path in (package, *package.parent.glob(f"{package.name}.libs")):
                (self.site / path.name).symlink_to(path)
        (self.site / "ortolan-0.2.0.dist-info").mkdir()
        (self.site / "ortolan-0.2.0.dist-info/METADATA").write_text(
            "Metadata-Version: 2.1\nName: ortolan\nVersion: 0.2.0\n"
        )

    def run(self, *arguments):
        return subprocess.run([self.python, "-B", *arguments], capture_output=True, text=True, check=False)

    def pip(self, *arguments):
        command = [sys.executable, "-m", "pip", "--python", self.python, *arguments]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    def meets_the_requirement(self):
        return self.pip("install", "--no-index", "onnxruntime>=1.17")


@pytest.fixture
def environment(tmp_path):
    if not Path(sys.executable).read_bytes().startswith(b"\x7fELF"):
        pytest.skip("an emulated interpreter cannot make an environment")
    return Environment(tmp_path / "environment")


def test_it_serves_imports_and_pip_until_it_is_undone(environment):
    before = set(environment.site.iterdir())
    for _ in range(2):
        assert "--undo" in environment.run("-m", "ortolan.dropin", "--permanent").stdout
    assert environment.run("-c", IS_OURS).returncode == 0
    assert environment.meets_the_requirement()

    assert "no longer" in environment.run("-m", "ortolan.dropin", "--undo").stdout
    assert "No module named 'onnxruntime'" in environment.run("-c", IS_OURS).stderr
    assert not environment.meets_the_requirement()
    assert set(environment.site.iterdir()) == before


def test_pip_can_remove_it_and_leaves_ortolan_whole(environment):
    before = set(environment.site.iterdir())
    assert environment.run("-m", "ortolan.dropin", "--permanent").returncode == 0
    assert environment.pip("uninstall", "-y", "onnxruntime")
    assert set(environment.site.iterdir()) == before
    assert environment.run("-m", "ortolan.dropin", "-c", IS_OURS).returncode == 0


@pytest.mark.parametrize("name", ["onnxruntime", "onnxruntime_gpu"])
def test_a_real_onnxruntime_stays(environment, name):
    record = environment.site / f"{name}-1.20.0.dist-info"
    files = {
        environment.site / "onnxruntime/__init__.py": "real = True\n",
        record / "METADATA": f"Name: {name}\nVersion: 1.20.0\n",
        record / "INSTALLER": "pip\n",
        record / "RECORD": "onnxruntime/__init__.py,,\n",
    }
    for path, text in files.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    refused = environment.run("-m", "ortolan.dropin", "--permanent")
    assert refused.returncode == 1 and f"pip uninstall {name}" in refused.stderr
    assert "did not stand in" in environment.run("-m", "ortolan.dropin", "--undo").stdout
    assert all(path.read_text() == text for path, text in files.items())
    assert environment.run("-c", "from onnxruntime import real").returncode == 0
