import runpy
from pathlib import Path, PurePosixPath

import pytest

objection = runpy.run_path(str(Path(__file__).parents[2] / "tools/check_includes.py"))["objection"]


@pytest.mark.parametrize(
    ("path", "header", "allowed"),
    [
        ("src/cpu/nn/conv.cpp", '"compute/matrix/matrix.h"', True),
        ("src/compute/matrix/float/gemm.cpp", '"ir/graph.h"', False),
        ("src/compute/matrix/float/gemm.cpp", '"../ir/graph.h"', False),
        ("src/base/error.h", '"ortolan/error.h"', True),
        ("src/runtime/plan.h", '"ortolan/session.h"', False),
        ("src/api/session.cpp", '"ortolan/session.h"', True),
        ("src/compute/matrix/float/gemm.cpp", "<hwy/highway.h>", True),
        ("src/cpu/nn/conv.cpp", '"compute/simd.h"', False),
        ("src/ir/graph.cpp", "<protozero/pbf_reader.hpp>", False),
        ("src/parallel/job.cpp", "<sys/mman.h>", False),
        ("python/native/module.cpp", '"values.h"', True),
        ("python/native/module.cpp", '"tensor/tensor.h"', False),
        ("hosts/library/run.cpp", "<onnxruntime_c_api.h>", True),
        ("hosts/library/run.cpp", '"runtime/session.h"', False),
        ("hosts/library/run.cpp", '"base/fork.h"', True),
        ("python/native/module.cpp", '"base/fork.h"', False),
        ("src/api/session.cpp", "<onnxruntime_c_api.h>", False),
        ("include/ortolan/value.h", '"base/error.h"', False),
    ],
)
def test_direction(path, header, allowed):
    assert (objection(PurePosixPath(path), header[1:-1], header[0] == '"') is None) == allowed
