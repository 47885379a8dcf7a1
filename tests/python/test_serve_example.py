"""examples/serve.py, in this process."""

import asyncio
import importlib
import sys
from pathlib import Path

import httpx
import numpy as np
import pytest

import ortolan

TEXTS = [" ".join(["birds fly south"] * count) for count in (1, 40, 3, 900, 7)]


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    yield importlib.import_module("serve")
    del sys.modules["serve"]


def post_at_once(serve, *bodies):
    async def post():
        client = httpx.AsyncClient(transport=httpx.ASGITransport(serve.app), base_url="http://test")
        async with serve.lifespan(serve.app), client:
            return await asyncio.gather(*(client.post("/embed", json={"texts": texts}) for texts in bodies))

    return asyncio.run(post())


def test_each_client_gets_its_own_vectors_from_a_shared_batch(serve, monkeypatch):
    embed, sizes = serve.embed, []
    monkeypatch.setattr(serve, "embed", lambda *arguments: sizes.append(len(arguments[2])) or embed(*arguments))
    answers = post_at_once(serve, TEXTS[:2], *([text] for text in TEXTS[2:]))
    plain = ortolan.InferenceSession(serve.session._model_path)
    alone = [embed(plain, serve.tokenizer, [text])[0] for text in TEXTS]
    np.testing.assert_allclose([row for answer in answers for row in answer.json()["vectors"]], alone, atol=1e-3)
    assert len(sizes) < len(answers)


def test_what_it_cannot_take_is_refused(serve, monkeypatch):
    monkeypatch.setattr(serve, "waiting", asyncio.Queue(2))
    none, many, *others = (each.status_code for each in post_at_once(serve, [], ["a"] * 33, *[["a"]] * 50))
    assert (none, many, set(others)) == (422, 422, {200, 503})
