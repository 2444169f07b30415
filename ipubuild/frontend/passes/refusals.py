"""One message for all that cannot be compiled."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from ipubuild.frontend.draft import Origin, Tensor
from ipubuild.frontend.operations import OPAQUE
from ipubuild.frontend.passes.sides import is_for_chip, is_integer
from ipubuild.ir.host_functions import HOST_FUNCTIONS
from ipubuild.support.errors import InputError

_NAMES_SHOWN = 5
_EMPTY = "the chip holds no empty tensors; give its operands' axes lengths from 1 up"


def unsupported(tensors: Collection[Tensor], tail: Collection[Tensor]) -> dict[Tensor, str]:
    """The reasons against any of the tensors that the outputs need."""
    unplaced = [x for x in tensors if not (x.op == OPAQUE or x.suits_host or is_for_chip(x) or x in tail)]
    reasons = {x: _EMPTY for x in tensors if is_for_chip(x) and not all(y.size for y in (x, *x.operands))}
    reasons |= {x: x.refusal for x in tensors if x.refusal}
    # Integers that only pass a refused node's operand or result along are not at fault themselves.
    at_fault = [x for x in unplaced if not reasons or x.op not in HOST_FUNCTIONS or not _has_integers(x)]
    return {x: _why_not(x) for x in at_fault} | reasons


def refusal(reasons: Mapping[Tensor, str]) -> InputError:
    refused: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for tensor, reason in reasons.items():
        kind, name = tensor.origin or Origin(tensor.op, "")
        refused[kind, reason][name] = None
    lines = [
        f"  {kind} x {len(names)} ({_listed(list(names))}): {reason}"
        for (kind, reason), names in sorted(refused.items())
    ]
    remedy = "docs/models.md lists the operators; `outputs` can leave out a part of the model"
    return InputError("\n".join([f"these nodes cannot be compiled ({remedy}):", *lines]))


def _has_integers(tensor: Tensor) -> bool:
    return any(map(is_integer, (tensor, *tensor.operands)))


def _why_not(tensor: Tensor) -> str:
    function = tensor.op.replace("_", " ")
    if _has_integers(tensor):
        return f"there is no {function} of these integers; cast them to floats first"
    remedy = "multiply by a triangular matrix of ones" if tensor.op == "running_sum" else "leave the rest out"
    return f"only the host has a {function}, and here the chip would compute on with its result; {remedy}"


def _listed(names: list[str]) -> str:
    rest = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + f" and {rest} more" * (rest > 0)
