"""Small packages for the profile's tests."""

import ipubuild
from ipubuild.tools.profile.summary import Profile

NAME = "=</script><img src=x onerror=alert(1)>\x1b[2J{{7*7}}"


def profiled(package):
    return Profile.of("it", package.digest, package._contents)


def named(name):
    graph = ipubuild.GraphBuilder()
    weight = graph.weight(f"w{name}", ipubuild.Random(0.1), shape=(64, 64))
    graph.output(name, graph.gelu(graph.gemm(graph.input("x", (16, 64)), weight, name)))
    return ipubuild.compile(graph.finish(), 8)


def looped(grid):
    """A product that only the first call computes, then two Repeats. `grid` is that of `up`, in the first of them."""
    graph = ipubuild.GraphBuilder()

    def product(x, name):
        return graph.gemm(x, graph.weight(f"w_{name}", ipubuild.Random(0.1), shape=(64, 64)), name)

    x = graph.input("x", (32, 64))
    x = graph.add(x, graph.cached(product(x, "once")), "start")
    (x,) = graph.repeat(5, lambda it: graph.gelu(product(it, "up"), "act"), x, name="first")
    (x,) = graph.repeat(3, lambda it: product(it, "out"), x, name="second")
    graph.output("y", x)
    settings = {"diagnostics.gemm.up": grid, "diagnostics.gemm.once": "2x2x2", "search.finalists": 1}
    return ipubuild.compile(graph.finish(), 8, settings=settings)
