"""Ortolan as an execution provider inside stock ONNX Runtime."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser

import ortolan
from support.models import assert_close, make_model, run_onnxruntime, run_ortolan

ort = pytest.importorskip("onnxruntime")
errors = ort.capi.onnxruntime_pybind11_state

PROVIDER = "OrtolanExecutionProvider"
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((3, 3), np.float32) + 3 * np.eye(3, dtype=np.float32)
# ONNX Runtime runs this one, and Ortolan lacks it.
FOREIGN = "com.microsoft.SampleOp"


@pytest.fixture(scope="module", autouse=True)
def plugin():
    try:
        ort.register_execution_provider_library("ortolan", ortolan.plugin_path())
    except FileNotFoundError as error:
        pytest.skip(str(error))
    yield
    ort.unregister_execution_provider_library("ortolan")


def parse(text, **constants):
    imports = '"": 21, "ai.onnx.ml": 3, "com.microsoft": 1, "local": 1'
    model = parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {text}")
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    return model


def open_hosted(model, *, threads=1, log_level=4, config=None):
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = log_level
    options.add_provider_for_devices([device for device in ort.get_ep_devices() if device.ep_name == PROVIDER], {})
    for key, value in {"session.record_ep_graph_assignment_info": "1", **(config or {})}.items():
        options.add_session_config_entry(key, value)
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return ort.InferenceSession(source, options, enable_fallback=False)


def open_whole(model, *, config=None, **options):
    """Fails if any node is left to the host."""
    return open_hosted(model, config={"session.disable_cpu_ep_fallback": "1", **(config or {})}, **options)


def groups_of(session):
    groups = [group for group in session.get_provider_graph_assignment_info() if group.ep_name == PROVIDER]
    return sorted(sorted(node.op_type for node in group.get_nodes()) for group in groups)


def check_groups(model, feeds, groups):
    session = open_hosted(model)
    assert groups_of(session) == groups
    assert_close(session.run(None, feeds), run_onnxruntime(model, feeds), rtol=1e-4, atol=1e-5)


def layers(count, width):
    """A model with a parallel job in each layer."""
    weights = {f"w{k}": RANDOM.standard_normal((width, width), np.float32) / width**0.5 for k in range(count)}
    body = " ".join(f"p{k} = MatMul(x{k}, w{k}) x{k + 1} = Tanh(p{k})" for k in range(count))
    return parse(f"g (float[n, {width}] x0) => (float[n, {width}] x{count}) {{ {body} }}", **weights)


@pytest.mark.linux
def test_it_offers_the_cpu_and_exports_only_its_entry_points():
    (device,) = (device for device in ort.get_ep_devices() if device.ep_name == PROVIDER)
    assert (device.ep_vendor, device.device.type) == ("Ortolan", ort.OrtHardwareDeviceType.CPU)
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", ortolan.plugin_path()], text=True)
    assert sorted(symbols.split()) == ["CreateEpFactories", "PyInit__native", "ReleaseEpFactory"]


def test_a_build_without_it_says_so(monkeypatch):
    monkeypatch.setattr(os.path, "exists", lambda path: False)
    with pytest.raises(FileNotFoundError, match="built without ONNX Runtime's headers"):
        ortolan.plugin_path()


@pytest.mark.parametrize("rows", [0, 1, 5])
def test_outputs_of_every_origin(rows):
    model = parse("""g (float[n, 4] x, float[4] unused) => (float[?] flat, float[n, 4] a, float[4, n] t, int64[2] s,
                        int64[2, ?] found, float[?] sized_by_data, float16[n, 4] half, float[n, 4] same) {
        a = Relu(x)  all = Constant<value_ints = [-1]>()  flat = Reshape(a, all)
        t = Transpose(a)  s = Shape(x)  found = NonZero(a)  f = Cast<to = 1>(found)  sized_by_data = Reshape(f, all)
        half = Cast<to = 10>(x)  same = Identity(x)
    }""")
    feeds = {"x": RANDOM.standard_normal((rows, 4), np.float32), "unused": np.zeros(4, np.float32)}
    assert_close(open_whole(model).run(None, feeds), run_ortolan(model, feeds), rtol=0, atol=0)


def test_its_passes_run_and_the_log_shows_the_plan(capfd):
    model = parse(
        "g (float[n, 3] x) => (float[n, 3] y) { p = MatMul(x, w) q = Add(p, b) y = Relu(q) }", w=X, b=X[0].copy()
    )
    assert_close(open_whole(model, log_level=0).run(None, {"x": X}), [np.maximum(X @ X + X[0], 0)])
    (step,) = re.findall(r"^%\d+ = .*", capfd.readouterr().err, re.MULTILINE)
    assert re.search(r"= Linear.*relu", step)


def test_groups_go_around_a_node_of_the_hosts_and_the_log_says_why(capfd):
    model = parse(f"""g (float[3, 3] x) => (float[3, 3] y, float[3, 3] side) {{
        a = Abs(x)  b = {FOREIGN}(a)  c = Add(a, b)  y = Tanh(c)  side = Neg(x)
    }}""")
    check_groups(model, {"x": X}, [["Abs", "Neg"], ["Add", "Tanh"]])
    open_hosted(model, log_level=1)
    assert "is left to ONNX Runtime: Ortolan has no operator SampleOp" in capfd.readouterr().err


@pytest.mark.parametrize("seed", range(10))
def test_random_mixtures_leave_only_the_foreign_nodes(seed):
    random = np.random.default_rng(seed)
    lines, kinds = [], random.choice(["Add", "Max", FOREIGN], 12)
    for k, kind in enumerate(kinds, 1):
        # Every node has a reader, and no two are twins that the host would merge.
        lines.append(f"v{k} = {kind}(v{k - 1}" + (")" if kind == FOREIGN else f", v{random.integers(k)})"))
    model = parse(f"g (float[3, 3] v0) => (float[3, 3] v12, float[3, 3] v5) {{ {' '.join(lines)} }}")
    session = open_hosted(model)
    assert sum(map(len, groups_of(session))) == sum(kinds != FOREIGN)
    assert_close(session.run(None, {"v0": X}), run_onnxruntime(model, {"v0": X}), rtol=1e-3, atol=1e-4)


def test_a_weight_is_dequantized_in_the_group_that_uses_it():
    model = parse(
        f"""g (float[3, 3] x) => (float[3, 3] y) {{
            w = DequantizeLinear(q, scale)  a = Abs(x)  b = {FOREIGN}(a)  y = MatMul(b, w)
        }}""",
        q=np.arange(9, dtype=np.int8).reshape(3, 3),
        scale=np.float32(0.5),
    )
    check_groups(model, {"x": X}, [["Abs"], ["DequantizeLinear", "MatMul"]])


def test_sizes_in_value_info_that_are_out_of_date_do_no_harm():
    model = parse(f"g (float[n, 3, 3] x) => (float[n, 3, 3] y) <float[1, 3, 3] a> {{ a = {FOREIGN}(x) y = Neg(a) }}")
    check_groups(model, {"x": np.stack([X, 2 * X])}, [["Neg"]])


def control_flow(inner):
    return parse(
        f"""g (float[3, 3] x, bool flag, int64 trips) => (float[3, 3] y, float[?, 3, 3] all) {{
            outer = Neg(x)
            y, all = Loop(trips, "", x) <body = loop (int64 i, bool go, float[3, 3] state)
                                                     => (bool again, float[3, 3] next, float[3, 3] each) {{
                again = Identity(go)
                next = If(flag) <then_branch = yes () => (float[3, 3] a) {{ p = Add(state, w) a = {inner}(p) }},
                                 else_branch = no () => (float[3, 3] b) {{ b = Sub(state, outer) }}>
                each = Mul(next, w)
            }}>
        }}""",
        w=X,
    )


@pytest.mark.parametrize("flag", [False, True])
def test_control_flow_is_taken_whole_or_else_from_within(flag):
    feeds = {"x": X, "flag": np.array(flag), "trips": np.array(3)}
    check_groups(control_flow("Abs"), feeds, [["Loop", "Neg"]])
    check_groups(control_flow(FOREIGN), feeds, [["Add"], ["Identity", "Mul"], ["Neg"], ["Sub"]])


def test_local_functions_are_taken_as_their_bodies():
    model = parse("""g (float[3, 3] x) => (float[3, 3] y) { a = local.Twice(x) y = local.Twice(a) }
        <domain: "local", opset_import: ["": 21]> Twice (v) => (w) { w = Add(v, v) }""")
    check_groups(model, {"x": X}, [["Add", "Add"]])


def test_strings_pass_as_inputs_outputs_constants_and_attributes():
    model = parse(
        """g (string[n] x) => (string[n] joined, string[n] mapped) {
            joined = StringConcat(x, suffix)
            mapped = ai.onnx.ml.LabelEncoder<keys_strings = ["", "ä"], values_strings = ["none", ""]>(x)
        }""",
        suffix=np.array(["!"], object),
    )
    joined, mapped = open_whole(model).run(None, {"x": np.array(["", "ä", "long " * 9], object)})
    assert (list(joined), list(mapped)) == (["!", "ä!", "long " * 9 + "!"], ["none", "", "_Unused"])


def test_sequences_stay_within_a_group_or_with_the_host():
    head = "a = Neg(x) s = SequenceConstruct(a, x) t = SequenceInsert(s, a) y = ConcatFromSequence<axis = 0>(t)"
    within = parse(f"g (float[3, 3] x) => (float[9, 3] y) {{ {head} }}")
    check_groups(within, {"x": X}, [["ConcatFromSequence", "Neg", "SequenceConstruct", "SequenceInsert"]])
    leaving = parse(f"g (float[3, 3] x) => (float[9, 3] y, seq(float[3, 3]) t) {{ {head} }}")
    check_groups(leaving, {"x": X}, [["Neg"]])


def test_zip_map_stays_with_the_host():
    model = parse("""g (float[n, 3] x) => (seq(map(int64, float)) y) {
        p = Abs(x)  y = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 5, 6]>(p)
    }""")
    model.graph.output[0].ClearField("type")
    session = open_hosted(model)
    assert groups_of(session) == [["Abs"]]
    assert session.run(None, {"x": np.float32([[1, -2, 3]])}) == [[{4: 1, 5: 2, 6: 3}]]


def test_an_initializer_that_is_an_input_can_be_overridden():
    session = open_whole(parse("g (float[3, 3] x, float[3, 3] w) => (float[3, 3] y) { y = Add(x, w) }", w=X))
    assert_close([*session.run(None, {"x": X}), *session.run(None, {"x": X, "w": -X})], [2 * X, 0 * X])


def test_a_session_does_not_depend_on_its_external_data(tmp_path):
    model, feeds = layers(2, 64), {"x0": np.ones((2, 64), np.float32)}
    expected = run_ortolan(model, feeds)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    session = open_whole(str(tmp_path / "model.onnx"))
    (tmp_path / "weights").write_bytes(b"")
    assert_close(session.run(None, feeds), expected)


@pytest.mark.parametrize("body", ["y = MatMul(x, x)", "y = Transpose(x)", "a = Neg(x) y = Sub(a, x)"])
def test_an_output_may_be_bound_to_an_inputs_memory(body):
    model = parse(f"g (float[3, 3] x) => (float[3, 3] y, float[3, 3] z) {{ {body} z = Add(x, y) }}")
    session, memory = open_whole(model), X.copy()
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", value := ort.OrtValue.ortvalue_from_numpy(memory))
    binding.bind_ortvalue_output("y", value)
    binding.bind_output("z")
    session.run_with_iobinding(binding)
    assert_close([memory, binding.copy_outputs_to_cpu()[1]], run_ortolan(model, {"x": X}))


@pytest.mark.linux
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_concurrent_runs_give_the_bits_of_ortolan_alone_and_start_no_threads(threads):
    model, feeds = layers(4, 128), [{"x0": RANDOM.standard_normal((rows, 128), np.float32)} for rows in (1, 96, 200)]
    expected = [run_ortolan(model, feed) for feed in feeds]
    before = set(os.listdir("/proc/self/task"))
    session = open_whole(model, threads=threads)
    session.run(None, feeds[-1])
    assert len(set(os.listdir("/proc/self/task")) - before) == threads - 1
    with ThreadPoolExecutor(3) as pool:
        assert_close(list(pool.map(lambda feed: session.run(None, feed), feeds * 20)), expected * 20, rtol=0, atol=0)


def test_an_error_keeps_its_message_and_the_session_goes_on():
    gather = helper.make_node("Gather", ["table", "ids"], ["y"], name="embed")
    ids = np.zeros(50_000, np.int64)
    session = open_whole(make_model([gather], {"ids": ids}, ["y"], {"table": X}, opset=21), threads=2)
    with pytest.raises(errors.InvalidArgument, match=r"Gather 'embed': index 7 at ids\[49999\].*Valid indices"):
        session.run(None, {"ids": np.append(ids[1:], 7)})
    assert_close(session.run(None, {"ids": ids}), [X[ids]])


def test_a_cache_grows_in_the_buffer_that_past_and_present_share():
    model = parse("""g (float[1, 1, 16] q, float[1, 1, n, 16] k0, float[1, 1, n, 16] v0, int32[1] last, int32 total)
                       => (float[1, 1, 16] y, float[1, 1, n, 16] k1, float[1, 1, n, 16] v1) {
        y, k1, v1 = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(q, q, q, k0, v0, last, total)
    }""")
    q, k0, v0 = (RANDOM.standard_normal(shape, np.float32) for shape in [(1, 1, 16), (1, 1, 8, 16), (1, 1, 8, 16)])
    k0[:, :, 3:] = v0[:, :, 3:] = 0
    feeds = {"q": q, "k0": k0, "v0": v0, "last": np.int32([3]), "total": np.array(4, np.int32)}
    expected, session = run_onnxruntime(model, feeds), open_whole(model)
    binding, values = session.io_binding(), {name: ort.OrtValue.ortvalue_from_numpy(feeds[name]) for name in feeds}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y")
    binding.bind_ortvalue_output("k1", values["k0"])
    binding.bind_ortvalue_output("v1", values["v0"])
    session.run_with_iobinding(binding)
    assert_close([binding.copy_outputs_to_cpu()[0], k0, v0], expected)


def test_ortolans_entries_reach_the_plugin(tmp_path):
    model = layers(2, 100)
    session = open_whole(model, config={"ortolan.cache_dir": str(tmp_path), "ortolan.memory_limit": "1000000"})
    assert len(list(tmp_path.glob("*.weight"))) == 2
    feeds = {"x0": np.ones((3, 100), "f4")}
    assert_close(session.run(None, feeds), run_ortolan(model, feeds))
    with pytest.raises(Exception, match="the call holds .* memory_limit is 1.0 MB"):
        session.run(None, {"x0": np.ones((1500, 100), "f4")})
    for key in "ortolan.memory_limit", "ep.ortolanexecutionprovider.memory_limit":
        with pytest.raises(Exception, match="loading holds"):
            open_whole(model, config={key: "50000"})
    with pytest.raises(Exception, match="no option 'ortolan.cache'"):
        open_whole(model, config={"ortolan.cache": "x"})
    with pytest.raises(Exception, match="force_fp32' is '1', but Ortolan"):
        open_whole(model, config={"mlas.qnbit.force_fp32": "1"})
    open_whole(model, config={"optimization.enable_cast_chain_elimination": "1"})


@pytest.mark.parametrize("as_bytes", [False, True])
def test_external_data_comes_from_the_folder_that_the_host_is_given(tmp_path, as_bytes):
    feeds = {"x0": np.ones((3, 100), "f4")}
    for name in "own", "other":
        model = layers(1, 100)
        expected = run_ortolan(model, feeds)
        (tmp_path / name).mkdir()
        onnx.save(model, tmp_path / name / "model.onnx", save_as_external_data=True, location="weights")
    path = tmp_path / "own/model.onnx"
    config = {"session.model_external_initializers_file_folder_path": str(tmp_path / "other")}
    assert_close(open_whole(path.read_bytes() if as_bytes else path, config=config).run(None, feeds), expected)
