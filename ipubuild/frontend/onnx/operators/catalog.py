"""What each ONNX operator means, as nodes of the graph.

A function takes the node's inputs by position, None for one that is left out, and its attributes by keyword. So
a node with an attribute that is not named here is refused.
"""

from ipubuild.frontend.onnx.operators import (
    attention,
    channel_norms,
    convolution,
    elementwise,
    indexing,
    norms,
    products,
    reductions,
    resampling,
    scattering,
    views,
)

OPERATORS = {
    **attention.OPERATORS,
    **channel_norms.OPERATORS,
    **convolution.OPERATORS,
    **elementwise.OPERATORS,
    **indexing.OPERATORS,
    **norms.OPERATORS,
    **products.OPERATORS,
    **reductions.OPERATORS,
    **resampling.OPERATORS,
    **scattering.OPERATORS,
    **views.OPERATORS,
}
