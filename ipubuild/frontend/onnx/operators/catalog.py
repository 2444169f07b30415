"""What each ONNX operator means, as nodes of the graph.

A function takes the node's inputs by position, None for one that is left out, and its attributes by keyword. So
a node with an attribute that is not named here is refused.
"""

from ipubuild.frontend.onnx.operators import (
    activations,
    attention,
    channel_norms,
    convolution,
    einsum,
    elementwise,
    fused,
    indexing,
    norms,
    products,
    ranking,
    reductions,
    resampling,
    rotary,
    scattering,
    views,
)

OPERATORS = {
    **activations.OPERATORS,
    **attention.OPERATORS,
    **channel_norms.OPERATORS,
    **convolution.OPERATORS,
    **einsum.OPERATORS,
    **elementwise.OPERATORS,
    **fused.OPERATORS,
    **indexing.OPERATORS,
    **norms.OPERATORS,
    **products.OPERATORS,
    **ranking.OPERATORS,
    **reductions.OPERATORS,
    **resampling.OPERATORS,
    **rotary.OPERATORS,
    **scattering.OPERATORS,
    **views.OPERATORS,
}
