"""Installs the libraries, moves the tree, and uses it from outside the checkout as C and C++ programs do."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import ortolan

ROOT = Path(__file__).parents[2]
BUILD = Path(ortolan._native.__file__).parents[2]
STRICT = ["-Wall", "-Wpedantic", "-Werror"]
COMPILERS = {"c": ["cc", "-std=c99", "-Wextra"], "cpp": ["c++", "-std=c++20"]}

pytestmark = pytest.mark.skipif(not (BUILD / "libortolan.so").exists(), reason="the libraries are not built")

BERT_LIKE = """
<ir_version: 10, opset_import: ["": 21]>
bert_like (int64[b, n] input_ids, int64[b, n] attention_mask, int64[b, n] token_type_ids) => (float[b, n] y) {
    total = Add (input_ids, attention_mask)
    y = Cast <to = 1> (total)
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES {language})
find_package(Ortolan 0.1 REQUIRED)
add_library(main OBJECT {source})
target_link_libraries(main PRIVATE ortolan::shared)
foreach(library shared ortolan)
  add_executable(on_${{library}} $<TARGET_OBJECTS:main>)
  target_link_libraries(on_${{library}} PRIVATE ortolan::${{library}})
endforeach()
"""


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    first = tmp_path_factory.mktemp("installed") / "first"
    run("cmake", "--install", BUILD, "--prefix", first)
    return first.rename(first.with_name("moved"))


@pytest.fixture(scope="module")
def library(prefix):
    return next(prefix.rglob("libortolan.so"))


@pytest.fixture(scope="module")
def model(prefix):
    onnx.save(onnx.parser.parse_model(BERT_LIKE), prefix.parent / "model.onnx")
    return prefix.parent / "model.onnx"


def pkg_config(library, *options):
    environment = {**os.environ, "PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    return run("pkg-config", *options, "ortolan", env=environment).split()


def check_programs(shared, static, model):
    assert "[libortolan.so.0]" in run("readelf", "-d", shared)
    assert "libortolan" not in run("readelf", "-d", static)
    for program in (shared, static):
        assert [float(line) for line in run(program, model).split()] == [102, 7593, 2089, 103]
        failed = subprocess.run([program, "absent.onnx"], capture_output=True, text=True, check=False)
        assert failed.returncode == 1
        assert "absent.onnx" in failed.stderr


@pytest.mark.parametrize(("suffix", "language"), [("c", "C"), ("cpp", "CXX")])
def test_cmake_builds_the_example(prefix, model, tmp_path, suffix, language):
    source = shutil.copy(ROOT / f"examples/run_model.{suffix}", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.format(language=language, source=source))
    run("cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    check_programs(tmp_path / "build/on_shared", tmp_path / "build/on_ortolan", model)


@pytest.mark.parametrize("suffix", COMPILERS)
def test_pkg_config_builds_the_example(library, model, tmp_path, suffix):
    compiler, source = COMPILERS[suffix], shutil.copy(ROOT / f"examples/run_model.{suffix}", tmp_path)
    run(*compiler, *STRICT, "-c", source, *pkg_config(library, "--cflags"), cwd=tmp_path)
    link = [compiler[0], "run_model.o", "-o"]
    run(*link, "shared", *pkg_config(library, "--libs"), f"-Wl,-rpath,{library.parent}", cwd=tmp_path)
    run(*link, "static", "-static", *pkg_config(library, "--libs", "--static"), cwd=tmp_path)
    check_programs(tmp_path / "shared", tmp_path / "static", model)


def test_the_examples_of_a_custom_operator_agree(library, tmp_path):
    flags = [*pkg_config(library, "--cflags", "--libs"), f"-Wl,-rpath,{library.parent}"]
    run(*COMPILERS["cpp"], *STRICT, ROOT / "examples/custom_operator.cpp", *flags, cwd=tmp_path)
    for program in ([sys.executable, ROOT / "examples/custom_operator.py"], [tmp_path / "a.out"]):
        assert [float(line) for line in run(*program, tmp_path / "model.onnx").split()] == [1.5, 0, -2.5]


def test_the_tree_names_no_path_of_the_build_and_holds_no_python(prefix):
    texts = [file.read_text() for pattern in ("*.cmake", "*.pc") for file in prefix.rglob(pattern)]
    assert texts
    assert not any(str(ROOT) in text or str(prefix.parent) in text for text in texts)
    assert not list(prefix.rglob("_native*"))


def test_only_the_public_interface_is_exported(prefix, library):
    lines = run("nm", "--dynamic", "--defined-only", "--demangle", library).splitlines()
    names = {line.split(maxsplit=2)[2].partition("@")[0] for line in lines if line.split()[1] != "A"}
    in_c = set(re.findall(r"\b(ortolan_\w+)\(", (prefix / "include/ortolan/c_api.h").read_text()))
    assert in_c <= names
    words = set(re.findall(r"\w+", "".join(header.read_text() for header in (prefix / "include/ortolan").iterdir())))
    for name in names - in_c:
        path = re.match(r"(?:(?:typeinfo|typeinfo name|vtable) for )?ortolan::([\w:~]+)", name)
        assert path, name
        assert set(re.findall(r"\w+", path[1])) <= words - {"State"}, name


def test_dlpack_crosses_between_numpy_and_c(library):
    c, pointer = ctypes.CDLL(str(library)), ctypes.c_void_p
    c.ortolan_version.restype = ctypes.c_char_p
    assert c.ortolan_version().decode() == ortolan.__version__

    def python_api(name, result, *parameters):
        return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))

    contents_of = python_api("PyCapsule_GetPointer", pointer, ctypes.py_object, ctypes.c_char_p)
    rename = python_api("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
    make_capsule = python_api("PyCapsule_New", ctypes.py_object, pointer, ctypes.c_char_p, pointer)

    class ThroughC:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, **options):
            capsule, value, tensor = self.array.__dlpack__(max_version=(1, 0)), pointer(), pointer()
            given = pointer(contents_of(capsule, b"dltensor_versioned"))
            assert not c.ortolan_value_from_dlpack(given, ctypes.byref(value))
            rename(capsule, b"used_dltensor_versioned")
            assert not c.ortolan_value_to_legacy_dlpack(value, ctypes.byref(tensor))
            c.ortolan_value_free(value)
            return make_capsule(tensor, b"dltensor", None)

    for dtype in "?bhilBHILefdFD":
        array = np.arange(12).astype(dtype).reshape(3, 4).T[::-2]
        references = sys.getrefcount(array)
        twin = np.from_dlpack(ThroughC(array))
        assert (twin.dtype, twin.shape, twin.strides) == (array.dtype, array.shape, array.strides)
        assert twin.ctypes.data == array.ctypes.data
        assert sys.getrefcount(array) == references + 1
        del twin
        assert sys.getrefcount(array) == references
