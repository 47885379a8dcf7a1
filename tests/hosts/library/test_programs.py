"""Packages that are built on libonnxruntime give the same results on Ortolan's. scripts/test_hosts.sh runs these."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.docs import code_under

pytestmark = pytest.mark.skipif("ORTOLAN_ZOO" not in os.environ, reason="run scripts/test_hosts.sh DIR")


def run(package, folder, recipe=None):
    """As a plain command, or by the recipe of the docs."""
    shutil.copy(Path(__file__).with_name("programs.py"), folder / "program.py")
    command = f'{(recipe or "python program.py").strip()} {package} "$ORTOLAN_ZOO"'
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    results = json.loads(subprocess.check_output(command, shell=True, cwd=folder, env=environment))
    # The program's own copy may be loaded too, so only a call shows which library serves it.
    environment["ORTOLAN_PRECISION"] = "unheard of"
    refused = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, check=False)
    assert (b"unheard of" in refused.stderr) == bool(recipe), refused.stderr
    return results


def test_sherpa_onnx(tmp_path):
    segments = run("sherpa_onnx", tmp_path)
    assert len(segments) == 2
    assert run("sherpa_onnx", tmp_path, code_under("onnxruntime-hosts.md", "sherpa-onnx")) == segments


def test_onnxruntime_genai(tmp_path):
    texts = run("onnxruntime_genai", tmp_path)
    assert "five, six, seven" in texts[0][0]
    assert run("onnxruntime_genai", tmp_path, code_under("onnxruntime-hosts.md", "onnxruntime-genai")) == texts


EXAMPLES = Path(__file__).parents[3] / "examples"
QUESTION = "What is the capital of France?"


def test_the_genai_example_gives_each_user_the_answer_that_they_would_get_alone():
    def chat(*messages):
        command = [sys.executable, EXAMPLES / "chat_genai.py", Path(os.environ["ORTOLAN_ZOO"], "smollm2-q4"), *messages]
        return subprocess.check_output(command, text=True)

    together = chat(QUESTION, "Name a bird.")
    assert "Paris" in together and together == chat(QUESTION) + chat("Name a bird.")
