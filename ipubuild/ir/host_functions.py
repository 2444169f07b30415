"""All that the host may compute: look-ups, views, the arithmetic of masks and positions, and rankings.

There is no product of matrices, no root and no exponential, so no GEMM, normalization or attention can run there.
"""

INDEXING = frozenset({"look_up", "gather", "gather_elements", "gather_nd"})
"""Their second operand holds indices into their first."""
ARITHMETIC = frozenset({"add", "subtract", "multiply", "divide", "maximum", "minimum", "abs", "sum", "max", "min"})
ROUNDING = frozenset({"round", "floor", "ceil", "sign"})
RANKING = frozenset({"arg_max", "arg_min"})
"""The places of as many elements as the result has along its axis, best first. Of equals, the first comes first, or
the last if the node has a step of -1."""
RESULT = "result"
"""An output of the chip's, as the host reads it after the call. All that follows from one is the tail."""
HOST_FUNCTIONS = frozenset(
    {
        *("reshape", "transpose", "broadcast", "slice", "take", "concat", *INDEXING),
        *("cast", "running_sum", *ARITHMETIC, *ROUNDING, *RANKING, RESULT),
        *("equal", "less", "less_equal", "not", "and", "or", "is_nan", "where"),
        *("attention_mask", "visible_rows", "shift_rows"),
    }
)
