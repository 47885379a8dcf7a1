"""Runs every fenced block of README.md and docs/.

A page's blocks of one language are one program, which runs in a folder with the files that the pages name.
A `text` block shows what the block before it prints, with `...` for whatever varies or is left out.
"""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download

import ortolan
from support.docs import EXAMPLES, ROOT, code_under

BUILD = Path(ortolan._native.__file__).parents[2]
HOST_PROGRAM = BUILD / "hosts/library/ortolan_onnxruntime_client"

#: Blocks that need the packages of another script, and the tests that run them.
ELSEWHERE = {
    ("ray.md", "Many machines"): "tests/python/test_ray.py",
    ("onnxruntime-hosts.md", "sherpa-onnx"): "tests/hosts/library/test_programs.py",
    ("onnxruntime-hosts.md", "onnxruntime-genai"): "tests/hosts/library/test_programs.py",
}
#: Blocks that build all of Ortolan, and a command that works only after each.
FULL_BUILDS = {
    ("building.md", "With pip"): "ortolan --version",
    ("building.md", "With CMake"): "pkg-config --exists $PREFIX/lib/pkgconfig/ortolan.pc",
}
HERE = [each for each in EXAMPLES if (each.page, each.heading) not in ELSEWHERE | FULL_BUILDS]

FEEDS = {"input_ids": [[101, 7592, 2088, 102]], "attention_mask": [[1] * 4], "token_type_ids": [[0] * 4]}
DECODER = """
<ir_version: 10, opset_import: ["": 24]>
decoder (float[1, 1, 4] token, float[1, 16, 4] past) => (float[1, 16, 4] logits, float[1, 16, 4] present) {
    present = TensorScatter (past, token)
    logits = Neg (present)
}
"""
C_PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#include "ortolan/c_api.h"
static void check(OrtolanStatus* status) { if (status != NULL) puts(ortolan_status_message(status)), exit(1); }
int main(void) {
BLOCKS
}
"""
CPP_PROGRAM = """
#include <algorithm>
#include <array>
#include <cstdio>
#include "ortolan/ortolan.h"
int main() {
BLOCKS
}
"""
WITH_ORTOLAN = "-Wall -Wpedantic -Werror -Wno-unused -I$PREFIX/include -L$PREFIX/lib -Wl,-rpath,$PREFIX/lib -lortolan"
#: For each language: the file that holds the blocks, what surrounds them there, and the command that runs it.
LANGUAGES = {
    "python": ("main.py", "BLOCKS", "python -W error main.py"),
    "sh": ("main.sh", "BLOCKS", ". ./main.sh"),
    "c": ("main.c", C_PROGRAM, f"cc -std=c99 main.c {WITH_ORTOLAN}; ./a.out"),
    "cpp": ("main.cpp", CPP_PROGRAM, f"c++ -std=c++20 main.cpp {WITH_ORTOLAN}; ./a.out"),
    "cmake": (
        "CMakeLists.txt",
        "BLOCKS",
        "cp examples/run_model.cpp main.cpp; cmake -G Ninja -B build -DCMAKE_PREFIX_PATH=$PREFIX; cmake --build build;"
        "build/app model.onnx",
    ),
}


def shell(script, folder, **variables):
    environment = os.environ | variables
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def write_command(path, line):
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """The installed libraries, and the commands of an environment with the package."""
    prefix = tmp_path_factory.mktemp("prefix")
    shell(f"cmake --install '{BUILD}' --prefix .; mkdir -p bin", prefix)
    write_command(prefix / "bin/python", f"exec '{sys.executable}' \"$@\"")
    write_command(prefix / "bin/ortolan", 'exec python -m ortolan "$@"')
    return prefix


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "model.onnx").symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    np.savez(tmp_path / "feeds.npz", **FEEDS)
    for name, text in {
        "decoder": DECODER,
        "shrink": runpy.run_path(ROOT / "examples/custom_operator.py")["MODEL"],
    }.items():
        onnx.save(onnx.parser.parse_model(text), tmp_path / f"{name}.onnx")
    # A program that is linked with ONNX Runtime, loads affine.onnx, and succeeds only on Ortolan's library.
    (tmp_path / "affine.onnx").symlink_to("decoder.onnx")
    write_command(tmp_path / "program", f"'{HOST_PROGRAM}' logging | grep 'Ortolan .* loaded'")
    return tmp_path


def assert_shown(examples, printed):
    """In their order, and as whole lines, however those are wrapped."""
    for example in filter(lambda each: each.prints, examples):
        parts = (r"\s+".join(map(re.escape, part.split())) for part in example.prints.split("..."))
        match = re.search(rf"^ *{'.*?'.join(parts)} *$", printed, re.MULTILINE | re.DOTALL)
        assert match, f"'{example.heading}' shows\n{example.prints}but the program goes on with\n{printed}"
        printed = printed[match.end() :]


@pytest.mark.skipif(not (BUILD / "libortolan.so").exists(), reason="the libraries are not built")
@pytest.mark.parametrize(("page", "language"), dict.fromkeys((each.page, each.language) for each in HERE))
def test_page(page, language, folder, prefix):
    assert language in LANGUAGES, "nothing runs this block. Name its language, or add it to ELSEWHERE."
    if page == "onnxruntime-hosts.md" and not HOST_PROGRAM.exists() and os.environ.get("CI") != "true":
        pytest.skip("needs ONNX Runtime's headers and library")
    examples = [each for each in HERE if (each.page, each.language) == (page, language)]
    name, around, command = LANGUAGES[language]
    blocks = "".join(each.code for each in examples)
    (folder / name).write_text(around.replace("BLOCKS", blocks), encoding="utf-8")
    assert_shown(examples, shell(command, folder, PREFIX=prefix, PATH=f"{prefix}/bin:{os.environ['PATH']}"))


@pytest.mark.parametrize(("page", "heading"), ELSEWHERE)
def test_another_test_takes_the_block(page, heading):
    assert code_under(page, heading)
    assert f'code_under("{page}", "{heading}")' in (ROOT / ELSEWHERE[page, heading]).read_text()


@pytest.mark.parametrize(("page", "heading"), FULL_BUILDS)
def test_full_build_of_a_fresh_clone(page, heading, tmp_path):
    code = code_under(page, heading)
    if "ORTOLAN_FULL_BUILDS" not in os.environ:
        pytest.skip("takes minutes: set ORTOLAN_FULL_BUILDS=1")
    start = f"git clone -q '{ROOT}' clone; '{sys.executable}' -m venv venv; . venv/bin/activate; cd clone"
    # With the layout and the compiler of a checkout, so that the compiler cache serves it.
    cached = {"CCACHE_BASEDIR": tmp_path / "clone", "SKBUILD_BUILD_DIR": "build", "CXX": os.environ.get("CXX", "c++")}
    shell(f"{start}\n{code}{FULL_BUILDS[page, heading]}", tmp_path, PREFIX=tmp_path / "prefix", **cached)
