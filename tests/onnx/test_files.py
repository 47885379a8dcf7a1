"""Paths, external data, and files that are not what they should be."""

import gzip
import pickle
import struct

import numpy as np
import pytest
from onnx import TensorProto, helper

import ortolan
from support.models import assert_close
from support.protos import field, field_head, model_of, parse

WEIGHTS = np.arange(1000, dtype=np.float32)
SMALL = parse("""
    g (bool c, float[2] x) => (float[2] y) <float[2] w = {1, 2}> {
        y = If(c) <then_branch = a () => (float[2] t) { t = Gather<axis = 0>(x, i) },
                   else_branch = b () => (float[2] e) { e = Identity(w) }>
        i = Constant<value_ints = [1, 0]>()
    }""")
del SMALL.opset_import[1]


def run(source):
    return ortolan.InferenceSession(source).run(None, {})[0]


def external_model(size=1000, **entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[size], data_location=TensorProto.EXTERNAL)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return model_of([], ["w"], [tensor]).SerializeToString()


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)
    return path


@pytest.mark.parametrize("location", ["w.bin", "./w.bin", "dane wejściowe/重み"])
@pytest.mark.parametrize("entries", [{}, {"offset": 3}, {"offset": 4096, "length": 4000}, {"offset": 8, "length": 0}])
def test_external_data(tmp_path, location, entries):
    folder = tmp_path / "мой model"
    write(folder / location, bytes(entries.get("offset", 0)) + WEIGHTS.tobytes() + b"more")
    assert_close(run(write(folder / "m.onnx", external_model(location=location, **entries))), WEIGHTS)


def test_external_data_may_be_empty(tmp_path):
    write(tmp_path / "w.bin", b"")
    model = write(tmp_path / "m.onnx", external_model(size=0, location="w.bin", length=0))
    assert_close(run(model), WEIGHTS[:0])


def test_a_bare_file_name_finds_its_data_in_the_working_folder(tmp_path, monkeypatch):
    write(tmp_path / "w.bin", WEIGHTS.tobytes())
    write(tmp_path / "m.onnx", external_model(location="w.bin"))
    monkeypatch.chdir(tmp_path)
    assert_close(run("m.onnx"), WEIGHTS)


def hugging_face_cache(root, model_store, data_store):
    """A snapshot's model. A file with a store lies there, behind a second link."""
    snapshot = root / "models--a--b/snapshots/main"
    snapshot.mkdir(parents=True)
    files = [("m.onnx", external_model(location="w"), model_store), ("w", WEIGHTS.tobytes(), data_store)]
    for name, contents, store in files:
        blob = write(root / "models--a--b/blobs" / name, contents)
        (snapshot / name).symlink_to(f"../../blobs/{name}")
        if store:
            blob.unlink()
            blob.symlink_to(write(root / store / name, contents))
    return snapshot / "m.onnx"


@pytest.mark.parametrize("stores", [(None, None), (None, "blobs/2b"), ("blobs/1a", "blobs/2b"), ("blobs/1a", None)])
@pytest.mark.linux
def test_external_data_behind_the_links_of_the_hugging_face_cache(tmp_path, stores):
    assert_close(run(hugging_face_cache(tmp_path, *stores)), WEIGHTS)


@pytest.mark.linux
def test_a_blob_may_not_lead_elsewhere(tmp_path):
    with pytest.raises(ortolan.InvalidGraph, match="outside the model's folder"):
        run(hugging_face_cache(tmp_path, None, "private"))


@pytest.mark.parametrize("location", ["../other/w.bin", "a/../../other/w.bin", "{}/other/w.bin", "file", "dir/w.bin"])
@pytest.mark.linux
def test_external_data_stays_in_the_folder(tmp_path, location):
    outside = write(tmp_path / "other/w.bin", WEIGHTS.tobytes())
    model = write(tmp_path / "oth/m.onnx", external_model(location=location.format(tmp_path)))
    (model.parent / "file").symlink_to(outside)
    (model.parent / "dir").symlink_to(outside.parent)
    with pytest.raises(ortolan.InvalidGraph, match="outside the model's folder"):
        run(model)


@pytest.mark.parametrize(
    ("entries", "error", "message"),
    [
        ({"location": "gone.bin"}, ortolan.NoSuchFile, r"tensor 'w'.*gone\.bin': No such file"),
        ({"location": "."}, ortolan.NoSuchFile, "it is a folder"),
        ({"location": ""}, ortolan.InvalidGraph, "no valid location"),
        ({"offset": 1}, ortolan.InvalidGraph, "4000 bytes at offset 1 of 'w.bin', but that file has only 4000"),
        ({"offset": 2**64 - 1}, ortolan.InvalidGraph, "that file has only 4000"),
        ({"offset": -4}, ortolan.InvalidGraph, "offset of its external data is '-4'"),
        ({"length": 400}, ortolan.InvalidGraph, "needs 4000 bytes, but the model gives 400"),
    ],
)
def test_bad_external_data(tmp_path, entries, error, message):
    write(tmp_path / "w.bin", WEIGHTS.tobytes())
    with pytest.raises(error, match=message):
        run(write(tmp_path / "m.onnx", external_model(**{"location": "w.bin", **entries})))


def test_a_model_in_bytes_has_no_external_data():
    with pytest.raises(ortolan.NoSuchFile, match="Load the model by its path"):
        run(external_model(location="w.bin"))


def test_a_session_does_not_depend_on_its_files(tmp_path):
    files = [write(tmp_path / "m.onnx", external_model(location="w")), write(tmp_path / "w", WEIGHTS.tobytes())]
    session = ortolan.InferenceSession(files[0])
    for path in files:
        path.write_bytes(b"")
    assert_close(session.run(None, {}), [WEIGHTS])


def test_a_file_over_4_gb(tmp_path):
    """Most of it is a hole, which takes neither disk nor memory."""
    size = 5 << 30
    model = model_of([helper.make_node("Shape", ["w"], ["y"])], ["y"])
    tensor = field(1, size) + field(2, TensorProto.UINT8) + field(8, b"w") + field_head(9, size)
    graph = model.graph.SerializeToString() + field_head(5, len(tensor) + size) + tensor
    model.ClearField("graph")
    with (tmp_path / "m.onnx").open("wb") as file:
        file.write(field_head(7, len(graph) + size) + graph)
        file.seek(size, 1)
        file.write(model.SerializeToString())
    assert_close(run(tmp_path / "m.onnx"), np.int64([size]))


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 90387606\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html><body>Not found</body></html>", "HTML page"),
        (b"\n  <html><body>Sign in</body></html>", "HTML page"),
        (b'{"model_type": "bert"}', "JSON"),
        (b"PK\3\4\0\0\x08\x08" + bytes(22) + b"archive/data.pkl", "PyTorch"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2), "PyTorch"),
        (struct.pack("<Q", 56) + b'{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}  ' + bytes(4), "safetensors"),
        (b"GGUF" + struct.pack("<IQQ", 3, 0, 0), "GGUF"),
        (gzip.compress(SMALL.SerializeToString(), mtime=0), "gzip"),
        (bytes(64), "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_named(tmp_path, contents, cause):
    with pytest.raises(ortolan.InvalidProtobuf, match=rf"Cannot load '.*m\.onnx'.*{cause}"):
        run(write(tmp_path / "m.onnx", contents))
    with pytest.raises(ortolan.InvalidProtobuf, match=cause):
        run(contents)


def test_a_missing_file(tmp_path):
    with pytest.raises(ortolan.NoSuchFile, match=r"m\.onnx': No such file"):
        run(tmp_path / "m.onnx")


def test_truncation_at_every_offset_is_noticed():
    whole = SMALL.SerializeToString()
    for length in range(1, len(whole)):
        with pytest.raises(ortolan.InvalidProtobuf, match="truncated"):
            ortolan.InferenceSession(whole[:length])


def test_a_damaged_byte_gives_a_model_or_an_error():
    whole, refused = SMALL.SerializeToString(), 0
    options = ortolan.SessionOptions()
    options.log_severity_level = 3
    for offset in range(len(whole)):
        for flip in (1, 0x10, 0x80):
            try:
                damaged = whole[:offset] + bytes([whole[offset] ^ flip]) + whole[offset + 1 :]
                ortolan.InferenceSession(damaged, options)
            except ortolan.Error as error:
                assert not isinstance(error, ortolan.Fail)
                refused += 1
    assert refused > len(whole)
