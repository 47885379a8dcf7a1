"""Runs a model over a Ray Data dataset. It needs the extra `ortolan[ray]`."""

import os
from collections.abc import Callable, Mapping
from typing import Any

try:
    import ray.data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"ortolan.ray needs Ray Data: {error}. Run \"pip install 'ortolan[ray]'\".", name=error.name
    ) from error

from ortolan._errors import InvalidArgument
from ortolan._options import SessionOptions
from ortolan._session import InferenceSession

__all__ = ["map_model"]

Batch = Mapping[str, Any]
Apply = Callable[[InferenceSession, Batch], Batch]


def map_model(
    dataset: "ray.data.Dataset",
    model: str | os.PathLike[str] | bytes,
    apply: Apply | None = None,
    *,
    cpus: int = 1,
    actors: int | None = None,
    batch_size: int = 64,
    options: SessionOptions | None = None,
) -> "ray.data.Dataset":
    """A dataset of `apply(session, batch)` for each batch, a dict of NumPy columns.

    Without `apply`, columns are fed to the inputs of the same names, and the outputs are added as columns.
    Each actor reserves `cpus` and has one session with as many threads. Unless `actors` fixes their number, Ray adds
    them as the work demands. A path must be readable on every node; bytes are sent to them.
    """
    if not isinstance(cpus, int) or cpus < 1:
        raise InvalidArgument(f"cpus is {cpus!r}. Give each actor a whole number of them, 1 or more.")
    options = (options or SessionOptions())._anchored()
    options.intra_op_num_threads = cpus
    options._to_native()  # A wrong value is an error here, and not later in each actor.
    source = ray.put(model) if isinstance(model, bytes) else os.path.abspath(model)
    return dataset.map_batches(
        _Actor,
        fn_constructor_args=(source, options, apply or _feed_columns),
        batch_size=batch_size,
        batch_format="numpy",
        compute=ray.data.ActorPoolStrategy(size=actors),
        num_cpus=cpus,
    )


class _Actor:
    def __init__(self, source: Any, options: SessionOptions, apply: Apply) -> None:
        self._session = InferenceSession(ray.get(source) if isinstance(source, ray.ObjectRef) else source, options)
        self._apply = apply

    def __call__(self, batch: Batch) -> Batch:
        return self._apply(self._session, batch)


def _feed_columns(session: InferenceSession, batch: Batch) -> Batch:
    inputs = [port.name for port in session.get_inputs() + session.get_overridable_initializers()]
    outputs = [port.name for port in session.get_outputs()]
    for name in outputs:
        if name in batch and name not in inputs:
            raise InvalidArgument(
                f"the model's output '{name}' would overwrite the column of that name. "
                "Rename or drop the column first, or pass a function that names the results."
            )
    results = session.run(None, {name: batch.get(name) for name in inputs})
    return {**batch, **dict(zip(outputs, results, strict=True))}
