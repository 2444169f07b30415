"""The tables that `dvc plots show` draws."""

from ipubuild.support.text import csv_bytes
from ipubuild.tools.profile.summary import Profile


def plot_tables(profile: Profile) -> dict[str, bytes]:
    """By file name."""
    operators = [
        (operator.name, operator.cycles, operator.compute, operator.exchange) for operator in profile.operators
    ]
    exchanges = [
        (exchange.phase, exchange.figures.horizon, exchange.figures.lower_bound, exchange.runs)
        for exchange in profile.exchanges
    ]
    return {
        "operators.csv": csv_bytes(("operator", "modelled_cycles", "compute", "exchange"), operators),
        "exchanges.csv": csv_bytes(("phase", "horizon", "lower_bound", "runs"), exchanges),
    }
