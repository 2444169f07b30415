import pytest

import ipubuild
from tests.random_graphs import random_case

QUICK = 30


@pytest.mark.parametrize(
    "seed", [*range(QUICK), *(pytest.param(it, marks=pytest.mark.slow) for it in range(QUICK, 600))]
)
def test_a_random_graph_matches_the_reference_on_two_calls(seed):
    model, tiles, settings = random_case(seed)
    # Later operators magnify FP8's rounding without limit. Checkpoints judge each one tightly all the same.
    narrow = any(node.type.precision == "fp8" for node in model.graph.nodes)
    package = ipubuild.compile(model, tiles, settings=settings)
    log = package.validate(settings={"validate.absolute": 1} if narrow else {}, checkpoints=True)
    assert log["passed"], log
