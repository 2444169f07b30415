"""All that the host may compute: look-ups, views, and the arithmetic of masks and positions.

There is no product of matrices, no root and no exponential, so no GEMM, normalization or attention can run there.
"""

INDEXING = frozenset({"look_up", "gather", "gather_elements", "gather_nd"})
"""Their second operand holds indices into their first."""
HOST_FUNCTIONS = frozenset(
    {
        *("reshape", "transpose", "broadcast", "slice", "take", "concat", *INDEXING),
        *("cast", "add", "subtract", "multiply", "divide", "maximum", "minimum", "abs", "sum", "running_sum"),
        *("equal", "less", "less_equal", "not", "and", "or", "is_nan", "where"),
        *("attention_mask", "visible_rows", "shift_rows"),
    }
)
