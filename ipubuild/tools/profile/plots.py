"""The tables that `dvc plots show` draws."""

from ipubuild.support.text import csv_bytes
from ipubuild.tools.profile.summary import Profile


def plot_tables(profile: Profile) -> dict[str, bytes]:
    """By file name."""
    operators = [(it.name, it.cycles, it.compute, it.exchange) for it in profile.operators]
    exchanges = [(it.phase, it.figures.horizon, it.figures.lower_bound, it.runs) for it in profile.exchanges]
    return {
        "operators.csv": csv_bytes(("operator", "modelled_cycles", "compute", "exchange"), operators),
        "exchanges.csv": csv_bytes(("phase", "horizon", "lower_bound", "runs"), exchanges),
    }
