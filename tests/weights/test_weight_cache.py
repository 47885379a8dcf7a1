import contextlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import ortolan
from support import weighty
from support.models import assert_close, make_model, open_session
from support.processes import reported, start, with_own_disk

MODEL, FEEDS = weighty.build(weighty.floats)
RUN = """
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        session = load(sys.argv[1], cache_dir=sys.argv[2])
    (y,) = session.run(None, {"x0": np.array([[0, 7, 299]])})
    report({"y": y.tolist(), "warnings": [str(each.message) for each in heard], "files": os.listdir(sys.argv[2])})
"""

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def expected():
    return open_session(MODEL).run(None, FEEDS)[0]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    onnx.save(MODEL, path)
    return path


def identities(folder):
    return {file.name: (file.stat().st_ino, file.stat().st_mtime_ns) for file in folder.iterdir()}


def mapped_files(folder, process="self"):
    """The inode and the path of each mapping."""
    lines = Path(f"/proc/{process}/maps").read_text().splitlines()
    return sorted(line.split(maxsplit=5)[4:] for line in lines if str(folder) in line)


@pytest.mark.linux
@pytest.mark.parametrize("kind", weighty.TENSOR_KINDS)
def test_the_first_load_writes_files_that_all_loads_map(tmp_path, kind):
    model, feeds = weighty.build(kind)
    folder = tmp_path / "a new" / "fōlder"
    sessions = [open_session(model, cache_dir=folder, threads=2)]
    written = identities(folder)
    sessions.append(open_session(model, cache_dir=str(folder)))
    assert written and identities(folder) == written
    assert sorted(Path(name).name for _, name in mapped_files(folder)) == sorted(written)
    shutil.rmtree(folder)
    for session in sessions:
        assert_close(session.run(None, feeds), open_session(model).run(None, feeds), rtol=0, atol=0)
    del session, sessions
    assert not mapped_files(folder)


def flipped(fraction):
    def flip(contents):
        at = int(fraction * (len(contents) - 1))
        return contents[:at] + bytes([contents[at] ^ 1]) + contents[at + 1 :]

    return flip


DAMAGES = {
    "empty": lambda contents: b"",
    "cut in half": lambda contents: contents[: len(contents) // 2],
    "a byte short": lambda contents: contents[:-1],
    "a byte long": lambda contents: contents + b"\n",
    "only its end": lambda contents: contents[-200:],
    "garbage": lambda contents: np.random.default_rng(0).bytes(len(contents)),
    **{f"a bit flipped at {fraction}": flipped(fraction) for fraction in (0, 0.37, 0.99995, 1)},
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_written_again(tmp_path, expected, damage):
    open_session(MODEL, cache_dir=tmp_path)
    sound = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for file, contents in sound.items():
        file.write_bytes(DAMAGES[damage](contents))
    assert_close(open_session(MODEL, cache_dir=tmp_path).run(None, FEEDS)[0], expected, rtol=0, atol=0)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == sound


def test_a_sound_file_under_anothers_name_is_damaged_too(tmp_path, expected):
    open_session(MODEL, cache_dir=tmp_path)
    first, *others = tmp_path.iterdir()
    for other in others:
        shutil.copy(first, other)
    assert_close(open_session(MODEL, cache_dir=tmp_path).run(None, FEEDS)[0], expected, rtol=0, atol=0)


@pytest.mark.linux
def test_workers_that_start_at_once_end_up_on_the_same_files(tmp_path, path, expected):
    script = "    report('ready')\n    input()" + RUN + "    input()"
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(start(script, path, tmp_path)) for _ in range(3)]
        for worker in workers:
            worker.stdout.readline()
        for worker in workers:
            print(file=worker.stdin, flush=True)
        for worker in workers:
            result = json.loads(worker.stdout.readline())
            assert (result["y"], result["warnings"]) == (expected.tolist(), [])
        files = sorted([str(file.stat().st_ino), str(file)] for file in tmp_path.iterdir())
        for worker in workers:
            assert mapped_files(tmp_path, worker.pid) == files
            print(file=worker.stdin, flush=True)


@pytest.mark.linux
def test_the_draft_of_a_killed_writer_is_removed(tmp_path):
    abandoned, in_use, foreign = (tmp_path / name for name in ("a.ortolan-draft", "b.ortolan-draft", "notes.txt"))
    for file in (abandoned, in_use, foreign):
        file.write_text("some bytes")
    with in_use.open() as writer:
        import fcntl

        fcntl.flock(writer, fcntl.LOCK_EX)
        open_session(MODEL, cache_dir=tmp_path)
    assert {file for file in tmp_path.iterdir() if file.suffix != ".weight"} == {in_use, foreign}


@pytest.mark.linux
@pytest.mark.parametrize(("options", "reason"), [("size=1500k", "No space left"), ("ro", "Read-only file system")])
def test_a_full_or_read_only_disk_gives_a_warning(tmp_path, path, expected, options, reason):
    result = reported(RUN, path, tmp_path, launcher=with_own_disk(tmp_path, options))
    (warning,) = result["warnings"]
    assert f"cache_dir '{tmp_path}': {reason}" in warning
    assert result["y"] == expected.tolist()
    assert all(name.endswith(".weight") for name in result["files"])


@pytest.mark.linux
def test_a_limit_on_file_sizes_does_not_end_the_process(tmp_path, path, expected):
    limit = """
    import resource, signal
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))"""
    result = reported(limit + RUN, path, tmp_path)
    assert "File too large" in result["warnings"][0]
    assert (result["y"], result["files"]) == (expected.tolist(), [])


def test_a_path_that_is_no_folder_gives_a_warning(path, expected):
    for folder in (path, path / "cache"):
        with pytest.warns(ortolan.ModelWarning, match="Cannot write to cache_dir .*(directory|exists)"):
            session = open_session(MODEL, cache_dir=folder)
        assert_close(session.run(None, FEEDS)[0], expected, rtol=0, atol=0)


@pytest.mark.linux
def test_a_later_plan_that_cannot_write_warns_once(tmp_path):
    feeds = {"x": np.ones((1, 128), "f4"), "w": np.ones((128, 128), "f4")}
    model = make_model([onnx.helper.make_node("MatMul", ["x", "w"], ["y"])], feeds, ["y"], {"w": feeds["w"] / 3})
    folder = tmp_path / "cache"
    session = open_session(model, cache_dir=folder)
    shutil.rmtree(folder)
    folder.touch()
    with pytest.warns(ortolan.ModelWarning, match="Cannot write to cache_dir") as heard:
        results = [session.run(None, feeds)[0][0, 0] for _ in range(2)]
    assert (results, [warning.filename for warning in heard]) == ([128, 128], [__file__])


@pytest.mark.linux
def test_another_build_or_target_has_files_of_its_own(tmp_path, path):
    folder = tmp_path / "cache"
    count = len(reported(RUN, path, folder)["files"])
    package = shutil.copytree(Path(ortolan.__file__).parent, tmp_path / "other" / "ortolan")
    launcher = ["env", f"PYTHONPATH={package.parent}"]
    assert len(reported(RUN, path, folder, launcher=launcher)["files"]) == count

    (module,) = package.glob("_native*.so")
    contents = bytearray(module.read_bytes())
    build_id = contents.find(b"\3\0\0\0GNU\0")
    if build_id < 0:
        pytest.skip("the linker wrote no build ID")
    contents[build_id + 8] ^= 1
    module.write_bytes(contents)
    assert len(reported(RUN, path, folder, launcher=launcher)["files"]) == 2 * count
    if "avx2" in Path("/proc/cpuinfo").read_text() and "ORTOLAN_MAX_TARGET" not in os.environ:
        assert len(reported(RUN, path, folder, launcher=["env", "ORTOLAN_MAX_TARGET=sse4"])["files"]) == 3 * count


@pytest.mark.linux
def test_a_cached_model_needs_little_memory_of_its_own(tmp_path):
    model, _ = weighty.build(weighty.floats, layers=24)
    size = model.ByteSize() / 2**20
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True)
    script = """
        before = megabytes("VmRSS")
        session = load(sys.argv[1], cache_dir=sys.argv[2], memory_limit=10**6, intra_op_num_threads=1)
        peak = megabytes("VmHWM") - before
        before = megabytes("RssAnon")
        session.run(None, {"x0": np.array([[0, 7, 299]])})
        report([peak, megabytes("RssAnon") - before])
    """
    for _ in ("cold", "warm"):
        peak, running = reported(script, tmp_path / "model.onnx", tmp_path / "cache")
        assert peak < size / 2 and running < size / 10
