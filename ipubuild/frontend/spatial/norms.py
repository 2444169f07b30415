"""Norms over groups of channels."""

import numpy as np

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.operations import layer_norm, require, reshape


def standardized(x: Tensor, groups: int, epsilon: float) -> Tensor:
    """Of [batch, channels, ...]. Each group of channels is one row of a LayerNorm."""
    require(x.rank > 1 and x.size, "its operand needs a batch and channels, and must not be empty")
    batch, channels = x.shape[:2]
    require(groups > 0 and channels % groups == 0, f"{channels} channels cannot make {groups} groups")
    rows = reshape(x, (batch, groups, x.size // (batch * groups)))
    ones, zeros = (x.draft.constant(np.full(rows.shape[-1], number, np.float32)) for number in (1, 0))
    return reshape(layer_norm(rows, ones, zeros, epsilon), x.shape)
