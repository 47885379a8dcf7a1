import subprocess
import sys

import numpy as np
import pytest
from onnx import helper

import ortolan
from ortolan import backend
from support.models import assert_close, make_model

X = np.float32([[1, 2, 3]])
MODEL = make_model([helper.make_node("Transpose", ["x"], ["y"])], {"x": X}, ["y"])


@pytest.mark.parametrize("inputs", [X, [X], (X,), {"x": X}])
def test_inputs_come_by_position_or_by_name_and_so_do_outputs(inputs):
    outputs = backend.run_model(MODEL, inputs)
    assert_close([outputs[0], outputs["y"]], [X.T, X.T])


def test_a_node_runs_in_the_newest_opset_or_in_a_given_one():
    assert_close(backend.run_node(helper.make_node("Squeeze", ["x", "axes"], ["y"]), [X, [0]]), [X[0]])
    assert_close(backend.run_node(helper.make_node("Squeeze", ["x"], ["y"], axes=[0]), [X], opset_version=11), [X[0]])


def test_keywords_set_the_session_options():
    prepared = backend.prepare(MODEL, intra_op_num_threads=3, rtol=0.1)
    assert prepared.session.get_session_options().intra_op_num_threads == 3


def test_other_devices_and_input_counts_are_refused():
    assert backend.is_compatible(MODEL, "CPU:0")
    assert not backend.supports_device("CUDA")
    with pytest.raises(ortolan.InvalidArgument, match="'CUDA'"):
        backend.prepare(MODEL, "CUDA")
    with pytest.raises(ortolan.InvalidArgument, match="2 inputs were given, but the model takes 1"):
        backend.run_model(MODEL, [X, X])


def test_the_package_alone_does_not_import_onnx():
    assert (
        subprocess.run([sys.executable, "-c", "import sys, ortolan; sys.exit('onnx' in sys.modules)"]).returncode == 0
    )
