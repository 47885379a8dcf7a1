"""Random graphs must give the same answer with and without optimisation. ORTOLAN_RANDOM_GRAPHS sets how many."""

import os

import pytest

from support.agreement import Oracle
from support.models import open_session
from support.random_graphs import Images, Sequences


@pytest.mark.parametrize("seed", range(int(os.environ.get("ORTOLAN_RANDOM_GRAPHS", 300))))
def test_optimising_keeps_the_answer(seed):
    """One session takes several shapes, with and without outliers, and is asked for changing subsets of its outputs."""
    generator = (Images if seed % 4 == 0 else Sequences)(seed)
    outputs = generator.outputs()
    model = generator.g.model(*outputs)
    session, oracle = open_session(model, threads=2), Oracle(model, generator.channels)
    for feeds in generator.calls():
        wanted = generator.random.sample(outputs, generator.random.randint(1, len(outputs)))
        names = [output.name for output in generator.pick(outputs, wanted)]
        oracle.check(names, feeds, session.run(names, feeds))
