"""The passes in their order, from what a front end wrote to what the planner and the host take."""

from ipubuild.frontend.draft import Draft, Tensor
from ipubuild.frontend.passes.attention import as_attention, as_masked_softmax
from ipubuild.frontend.passes.batch_norm import with_batch_norms_folded
from ipubuild.frontend.passes.channels import with_channels_last
from ipubuild.frontend.passes.decomposition import decomposed
from ipubuild.frontend.passes.factors import with_folded_factors
from ipubuild.frontend.passes.folding import folded
from ipubuild.frontend.passes.integers import without_integers
from ipubuild.frontend.passes.loops import rolled
from ipubuild.frontend.passes.naming import nodes_meant, tensors_named
from ipubuild.frontend.passes.ordering import ordered
from ipubuild.frontend.passes.partition import partitioned
from ipubuild.frontend.passes.probing import as_gelu, as_norm
from ipubuild.frontend.passes.quantization import Numerics, quantized
from ipubuild.frontend.passes.rebuild import rewritten
from ipubuild.frontend.passes.scores import with_wide_scores
from ipubuild.frontend.passes.widening import wide_tensors
from ipubuild.target.precision import Precision


def prepared(draft: Draft, numerics: Numerics | None = None, *, restructure: bool) -> Draft:
    """Without `restructure`, GEMMs and weights all stay, with their names and in their order.

    Without `numerics`, the nodes must have their precisions already.
    """
    precision = Precision(numerics.wide) if numerics else Precision.F16
    unrolled = restructure and not draft.loops and not draft.regions
    if unrolled:
        draft = ordered(draft)
    simple = with_batch_norms_folded(with_channels_last(draft)) if unrolled else draft
    simple = decomposed(recognized(folded(simple), precision, restructure=restructure))
    simple = without_integers(simple, precision)
    if numerics:
        return quantized(rolled(_with_precisions(ordered(with_folded_factors(simple)), draft, numerics)), numerics)
    return rolled(partitioned(ordered(simple), precision)) if unrolled else partitioned(simple, precision)


def _with_precisions(draft: Draft, original: Draft, numerics: Numerics) -> Draft:
    """An imported model, partitioned, with F32 wherever it is needed or asked for."""
    wide, narrow = (nodes_meant(numerics.named(precision), original, draft) for precision in ("f32", "f16"))
    draft = ordered(with_wide_scores(draft, tensors_named(draft, wide), tensors_named(draft, narrow)))
    return partitioned(draft, Precision(numerics.wide), wide_tensors(draft, tensors_named(draft, wide)))


def recognized(draft: Draft, precision: Precision, *, restructure: bool) -> Draft:
    """Attention, norms and GELU that are spelled out become single operators."""

    def match(tensor: Tensor) -> Tensor | None:
        if not tensor.is_float or not tensor.size or tensor.is_mask:
            return None
        exact = (precision if tensor.node.on_host else tensor.dtype) is Precision.F32
        found = as_norm(tensor) or as_gelu(tensor, exact=exact)
        return (found or as_attention(tensor) or as_masked_softmax(tensor)) if restructure else found

    return rewritten(draft, match)
