"""Serves all-MiniLM-L6-v2 over HTTP. POST /embed takes {"texts": [...]} and gives {"vectors": [...]}.

Requests that wait at the same time are embedded together. When too many wait, the next gets status 503.
usage: uvicorn serve:app
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Annotated, NamedTuple

from fastapi import Body, FastAPI, HTTPException
from fastapi.responses import JSONResponse
from huggingface_hub import hf_hub_download
from search import REPOSITORY, embed, load_tokenizer

import ortolan as ort

MOST_WAITING = 256
MOST_TEXTS = 32
MOST_CHARACTERS = 10_000

options = ort.SessionOptions()
# A batch is padded to its longest text. Without this, a short text would cost as much as that one.
options.skip_padding = True
# The error, about 0.02%, is far below what changes a ranking.
options.precision = "high"
session = ort.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"), options)
tokenizer = load_tokenizer()


class Request(NamedTuple):
    texts: list[str]
    vectors: "asyncio.Future[list[list[float]]]"


waiting: "asyncio.Queue[Request]" = asyncio.Queue(MOST_WAITING)


async def next_batch() -> list[Request]:
    """It never waits for a batch to fill: requests gather by themselves while the last batch runs."""
    batch = [await waiting.get()]
    while not waiting.empty() and sum(len(request.texts) for request in batch) < MOST_TEXTS:
        batch.append(waiting.get_nowait())
    return batch


async def embed_forever() -> None:
    while True:
        batch = await next_batch()
        texts = [text for request in batch for text in request.texts]
        try:
            # A call releases the GIL, so the server goes on taking requests.
            rows = iter((await asyncio.to_thread(embed, session, tokenizer, texts)).tolist())
        except Exception as error:
            for request in batch:
                request.vectors.set_exception(error)
        else:
            for request in batch:
                request.vectors.set_result([next(rows) for _ in request.texts])


@contextlib.asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    worker = asyncio.create_task(embed_forever())
    yield
    worker.cancel()


app = FastAPI(lifespan=lifespan)


@app.post("/embed")
async def post(texts: Annotated[list[str], Body(embed=True, min_length=1, max_length=MOST_TEXTS)]) -> JSONResponse:
    # The model reads only the first tokens anyway. Half of a surrogate pair would fail the whole batch.
    texts = [text[:MOST_CHARACTERS].encode(errors="replace").decode() for text in texts]
    request = Request(texts, asyncio.get_running_loop().create_future())
    try:
        waiting.put_nowait(request)
    except asyncio.QueueFull:
        raise HTTPException(503, "Too many requests are waiting. Try again soon.", {"Retry-After": "1"}) from None
    return JSONResponse({"vectors": await asyncio.shield(request.vectors)})
