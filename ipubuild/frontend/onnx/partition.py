"""Which terms the chip computes, which the host feeds it, and which neither can."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ipubuild.frontend.onnx.attention import as_attention, as_masked_softmax
from ipubuild.frontend.onnx.probing import as_gelu, as_layer_norm
from ipubuild.frontend.onnx.rewrites import is_plain_slice, rewritten
from ipubuild.frontend.onnx.terms import OPAQUE, VIEWS, Origin, Term, UnsupportedError, attribute, in_order
from ipubuild.ir.graph import BINARY_OPS, UNARY_OPS
from ipubuild.support.errors import InputError

_ON_CHIP = {*VIEWS, *BINARY_OPS, *UNARY_OPS, "concat", "matmul", "reduce", "attention", "row_softmax", "layer_norm"}
_NAMES_SHOWN = 5


class Partition:
    """Patterns are tried from the outputs backwards, so the longest match wins."""

    def __init__(self, outputs: Iterable[Term], reasons: Mapping[Term, str], *, exact: bool) -> None:
        self._exact, self._reasons = exact, dict(reasons)
        self._final: dict[Term, Term] = {}
        self.outputs = list(map(self._settled, outputs))
        self.terms = list(in_order(self.outputs, self.operands))
        """Each is computed on the chip, or else is a constant or is fed."""
        self._refuse_unsupported()

    def operands(self, term: Term) -> Sequence[Term]:
        return [] if term.suits_host and not is_computed(term) else [self._settled(it) for it in term.operands]

    def _settled(self, term: Term) -> Term:
        if term not in self._final:
            try:
                simpler = self._simpler(term) if term.is_float and term.size and not term.is_mask else None
            except UnsupportedError as reason:
                simpler, self._reasons[term] = None, str(reason)
            attribute([simpler or term], term.origin)
            self._final[term] = self._settled(simpler) if simpler else term
        return self._final[term]

    def _simpler(self, term: Term) -> Term | None:
        recognized = as_attention(term) or as_layer_norm(term) or as_gelu(term, exact=self._exact)
        return recognized or as_masked_softmax(term) or rewritten(term)

    def _refuse_unsupported(self) -> None:
        refused: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for term in self.terms:
            if reason := self._reasons.get(term) or _why_not(term):
                kind, name = term.origin or Origin(term.op, "")
                refused[kind, reason][name] = None
        if refused:
            lines = [
                f"  {kind} x {len(names)} ({_listed(list(names))}): {reason}"
                for (kind, reason), names in sorted(refused.items())
            ]
            remedy = "docs/models.md lists the operators; `outputs` can leave out a part of the model"
            raise InputError("\n".join([f"these nodes cannot be compiled ({remedy}):", *lines]))


def is_computed(term: Term) -> bool:
    is_float = term.is_float and all(it.is_float for it in term.operands)
    return term.op in _ON_CHIP and is_float and not term.is_mask and (term.op != "slice" or is_plain_slice(term))


def _why_not(term: Term) -> str | None:
    if term.op == OPAQUE:
        return None
    if not term.size:
        return "it is empty, and the chip holds no empty tensors"
    if is_computed(term) or term.suits_host or _follows_opaque(term):
        return None
    return "it can only work on inputs and masks, on the host, and here it needs a value that the chip computes"


def _follows_opaque(term: Term) -> bool:
    """Or the host might well have run it."""
    behind = in_order([term], lambda it: [] if it.suits_host or it.op == OPAQUE or is_computed(it) else it.operands)
    return any(it.op == OPAQUE for it in behind)


def _listed(names: list[str]) -> str:
    rest = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + f" and {rest} more" * (rest > 0)
