"""Packages that are built on libonnxruntime give the same results on Ortolan's. scripts/test_hosts.sh runs these."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import ortolan

pytestmark = pytest.mark.skipif("ORTOLAN_ZOO" not in os.environ, reason="run scripts/test_hosts.sh DIR")


def run(package, *launcher, **variables):
    command = [sys.executable, *launcher, Path(__file__).with_name("programs.py"), package, os.environ["ORTOLAN_ZOO"]]
    results, libraries = json.loads(subprocess.check_output(command, env=os.environ | variables))
    assert (libraries == [os.path.realpath(ortolan.libonnxruntime_path())]) == bool(launcher or variables), libraries
    return results


def test_sherpa_onnx():
    segments = run("sherpa_onnx")
    assert len(segments) == 2
    assert run("sherpa_onnx", LD_PRELOAD=ortolan.libonnxruntime_path()) == segments


def test_onnxruntime_genai():
    texts = run("onnxruntime_genai")
    assert "five, six, seven" in texts[0][0]
    assert run("onnxruntime_genai", "-m", "ortolan.dropin") == texts
