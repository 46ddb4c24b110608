"""Code generation against the reference interpreter, on random graphs of pinned ops."""

import pytest
from pinned_graphs import Graph

# Besides the first few, seeds that once found a fault.
SEEDS = [0, 1, 2, 3, 235, 248, 318, 500]


@pytest.mark.parametrize(
    "seed", [*SEEDS, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1000, 1200))]
)
def test_compiled_code_has_the_reference_bits(run_everywhere, seed):
    graph = Graph(seed, ops=14)
    assert run_everywhere(graph.text(), graph.feeds)
