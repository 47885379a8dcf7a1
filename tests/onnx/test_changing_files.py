"""Files that change under a load or a session. Each case has its own process, since a failure would kill it."""

import signal

import numpy as np
import onnx
import pytest

from support import weighty
from support.graphs import Graph
from support.models import open_session
from support.processes import reported, start

pytestmark = pytest.mark.linux

# The model's custom operator runs at load, between the mapping of the files and the packing of the weights.
MEDDLING = """
    def load_while(meddle, **settings):
        options = ortolan.SessionOptions()
        options.add_custom_operator("com.microsoft", "Meddle", lambda x: (meddle(), x)[1], pure=True)
        for name, value in settings.items():
            setattr(options, name, value)
        try:
            return ortolan.InferenceSession(sys.argv[1], options).run(None, {"x0": np.ones((1, 256), "f4")})[0].tolist()
        except ortolan.NoSuchFile as error:
            return str(error)
"""
MEDDLES = {
    "emptied": "os.truncate(victim, 0)",
    "halved": "os.truncate(victim, os.path.getsize(victim) // 2)",
    "a byte short": "os.truncate(victim, os.path.getsize(victim) - 1)",
    "written anew": "victim.write_bytes(bytes(len(sound)))",
    "emptied and deleted": "(os.truncate(victim, 0), victim.unlink())",
}


def save(folder, external):
    g = Graph()
    y = g.input((1, 256)) @ g.weight(256, 256) @ g.weight(256, 256) + g.Meddle(1.0, domain="com.microsoft")
    onnx.save(g.model(y), folder / "model.onnx", save_as_external_data=external, location="weights")
    return folder / "model.onnx", folder / ("weights" if external else "model.onnx")


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("external", [False, True])
def test_a_file_that_changes_while_it_loads_is_an_error_and_leaves_no_trace(tmp_path, external, cached):
    script = f"""
    import faulthandler, pathlib
    faulthandler.enable()
    victim, cache = pathlib.Path(sys.argv[2]), sys.argv[3]
    sound, outcomes = victim.read_bytes(), []
    for meddle in {list(MEDDLES.values())}:
        os.utime(victim, (1, 1))
        outcomes.append(load_while(lambda: eval(meddle), cache_dir=cache))
        victim.write_bytes(sound)
    report([outcomes, load_while(victim.unlink, cache_dir=cache), victim.write_bytes(sound) and load_while(int)])
    """
    model, victim = save(tmp_path, external)
    errors, deleted, expected = reported(MEDDLING + script, model, victim, tmp_path / "cache" if cached else "")
    assert all(f"{victim}': it was truncated or written while in use" in error for error in errors)
    assert deleted == expected


def halves(g, layers):
    """Floats that are held in 16 bits, which only the start of their file tells."""
    table = np.random.default_rng(0).integers(-9, 9, (2048, 512)).astype("f4")
    return g.Gather(table, g.input(np.array([0, 2047]))) @ table[:512]


@pytest.mark.parametrize("kind", [*weighty.TENSOR_KINDS, halves])
def test_a_cache_file_that_is_cut_fails_the_calls_of_its_sessions_alone(tmp_path, kind):
    model, feeds = weighty.build(kind)
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "feeds.npz", **feeds)
    script = """
        os.chdir(sys.argv[1])
        feeds, errors = dict(np.load("feeds.npz")), []
        session, bystander = load("model.onnx", cache_dir="cache"), load("model.onnx", cache_dir="other")
        for file in os.scandir("cache"):
            os.truncate(file, 0)
        for _ in range(2):
            try:
                session.run(None, feeds)
            except ortolan.NoSuchFile as error:
                errors.append(str(error))
        report([errors, *(s.run(None, feeds)[0].tolist() for s in (bystander, load("model.onnx", cache_dir="cache")))])
    """
    errors, *results = reported(script, tmp_path)
    assert len(errors) == 2 and all(".weight': it was truncated" in error for error in errors)
    assert results == 2 * [open_session(model).run(None, feeds)[0].tolist()]


def test_the_hosts_handler_hears_its_signals_during_a_load_and_is_back_afterwards(tmp_path):
    script = """
    import ctypes, signal
    def handler():
        action = (ctypes.c_size_t * 32)()
        ctypes.CDLL(None).sigaction(signal.SIGBUS, None, action)
        return action[0]

    heard = []
    signal.signal(signal.SIGBUS, lambda *_: heard.append(True))
    before = handler()
    load_while(lambda: signal.raise_signal(signal.SIGBUS))
    report([heard, handler() == before])
    """
    assert reported(MEDDLING + script, *save(tmp_path, False)) == [[True], True]


def test_a_fault_in_the_hosts_own_mapping_still_ends_it(tmp_path):
    script = """
    import mmap, resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with open(sys.argv[2], "w+b") as file:
        file.truncate(4096)
        pages = mmap.mmap(file.fileno(), 0)
        load_while(lambda: (file.truncate(0), pages[0]))
    """
    with start(MEDDLING + script, save(tmp_path, False)[0], tmp_path / "own") as process:
        assert process.wait(60) == -signal.SIGBUS
