"""Rotary position embeddings."""

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.onnx.operators.indexing import gather
from ipubuild.frontend.onnx.operators.table import Site, Table
from ipubuild.frontend.operations import add, concat, elementwise, multiply, part, require, reshape

OPERATORS = Table()


@OPERATORS.add("RotaryEmbedding")
def rotary_embedding(
    site: Site,
    x: Tensor,
    cosines: Tensor,
    sines: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    """`x` is batch x heads x tokens x width, or batch x tokens x all its heads' widths."""
    require(x.rank == 4 or num_heads, "an input of three axes needs num_heads")
    heads = x if x.rank == 4 else reshape(x, (*x.shape[:2], num_heads, x.shape[2] // num_heads))
    width = heads.shape[3]
    turned = rotary_embedding_dim or width

    def for_all_heads(table: Tensor) -> Tensor:
        table = part(table, table.rank - 1, range(min(turned // 2, table.shape[-1])))
        rows = table if positions is None else gather(site, table, positions)
        batch, tokens, pairs = rows.shape
        return reshape(rows, (batch, 1, tokens, pairs) if x.rank == 4 else (batch, tokens, 1, pairs))

    rotated = _rotated(part(heads, 3, range(turned)), for_all_heads(cosines), for_all_heads(sines), interleaved)
    return reshape(concat([rotated, part(heads, 3, range(turned, width))], 3), x.shape)


def _rotated(x: Tensor, cosine: Tensor, sine: Tensor, interleaved: int) -> Tensor:
    """A pair is two neighbours if `interleaved`, and else has an element from each half of the row."""
    *outer, width = x.shape
    axis, pairs = (4, (*outer, width // 2, 2)) if interleaved else (3, (*outer, 2, width // 2))
    halves = [part(reshape(x, pairs), axis, range(which, which + 1)) for which in (0, 1)]
    real, imaginary = (reshape(half, (*outer, width // 2)) for half in halves)
    first = elementwise("subtract", multiply(real, cosine), multiply(imaginary, sine))
    second = add(multiply(real, sine), multiply(imaginary, cosine))
    if interleaved:
        return reshape(concat([reshape(half, halves[0].shape) for half in (first, second)], axis), x.shape)
    return concat([first, second], axis)
