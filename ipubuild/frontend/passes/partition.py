"""Splitting off the host's part. Each node goes to the chip with a precision, stays with the host, or is refused.

The host's nodes come first, starting with its inputs, and each value that it feeds becomes an input of the chip's.
Those of its tail come last.
"""

import math
import re
from collections.abc import Collection

import numpy as np

from ipubuild.engine.encoding import digest
from ipubuild.frontend.draft import Draft, Tensor, in_order, readers_by_tensor
from ipubuild.frontend.operations import BOOL
from ipubuild.frontend.passes.rebuild import Rebuild, roots_of
from ipubuild.frontend.passes.refusals import refusal, unsupported
from ipubuild.frontend.passes.sides import is_for_chip, is_integer, tail_of
from ipubuild.frontend.size import require_room
from ipubuild.ir.data import require_representable, stored_as
from ipubuild.ir.graph import VIEW_OPS, Attributes, HostType, Op, TensorType
from ipubuild.ir.host_functions import RESULT
from ipubuild.ir.operators import OPERATORS, Family
from ipubuild.ir.rules import RuleError, require_node
from ipubuild.support.arrays import Array
from ipubuild.support.errors import InputError
from ipubuild.target.precision import F16_SMALLEST_FACTOR, Precision

_F16_SMALLEST = 2.0**-24
_SUFFIXES = {Op.GEMM: "matmul", Op.SOFTMAX: "row_softmax"}
"""Users' parameters and plan files hold names that end in these."""


def partitioned(draft: Draft, precision: Precision, wide: Collection[Tensor] = ()) -> Draft:
    """`precision` is for the nodes that have none yet, but those among `wide` are F32."""
    roots = [root for root in roots_of(draft) if root.op != Op.INPUT or not root.node.on_host]
    tail = tail_of(draft)
    reached = dict.fromkeys(in_order([*draft.outputs.values(), *roots], lambda x: _operands_to_place(x, tail)))
    for_chip = dict.fromkeys(tensor for tensor in reached if is_for_chip(tensor) and tensor not in tail)
    if reasons := unsupported(reached, tail):
        raise refusal(_Partition(draft, precision, wide).bad_constants(for_chip) | reasons)
    require_room(sum(tensor.size for tensor in reached if tensor.value is not None))
    partition = _Partition(draft, precision, wide)
    fed = [tensor for tensor in reached if tensor.value is None and tensor not in for_chip and tensor not in tail]
    kept = [x for x in draft.outputs.values() if x.suits_host and (is_integer(x) or not x.size)]
    for_tail = [operand for tensor in reached if tensor in tail for operand in tensor.operands if operand.suits_host]
    inputs = [tensor for tensor in draft.tensors if tensor.op == Op.INPUT and tensor.node.on_host]
    partition.add_host_nodes([*inputs, *fed, *kept, *for_tail])
    readers = readers_by_tensor(for_chip)
    try:
        for tensor in filter(for_chip.__contains__, partition.walk()):
            partition.add_chip_node(tensor)
            partition.add_casts(tensor, readers[tensor])
    except InputError as first:
        raise (refusal(reasons) if len(reasons := partition.bad_constants(for_chip)) > 1 else first) from None
    partition.add_tail([tensor for tensor in reached if tensor in tail], kept)
    return partition.finish()


def _operands_to_place(tensor: Tensor, tail: set[Tensor]) -> list[Tensor]:
    """The host computes for itself whatever it can of what it reads."""
    if tensor in tail:
        return [operand for operand in tensor.operands if not operand.suits_host]
    return [] if tensor.suits_host and not is_for_chip(tensor) else tensor.operands


class _Partition(Rebuild):
    def __init__(self, draft: Draft, precision: Precision, wide: Collection[Tensor]) -> None:
        super().__init__(draft)
        self._precision, self._wide = precision, wide
        self._on_host: dict[Tensor, Tensor] = {}
        self._shared: dict[object, Tensor] = {}
        """Host nodes, feeds, weights and casts, by what makes two of them the same."""
        self._names: set[str] = set()
        self._chosen_names = {x.name for x in draft.tensors if not x.node.on_host and x.value is None}
        """Those that the user gave to the builder's operators."""

    def add_host_nodes(self, roots: list[Tensor]) -> None:
        """Equal nodes are made once: exporters often prepare the same mask again in each layer."""
        needed = list(in_order(roots, lambda tensor: tensor.operands))
        tables = {tensor.operands[0] for tensor in needed if tensor.op == "look_up"}
        tables -= {tensor.operands[0] for tensor in self._wide if tensor.op == "look_up"}
        for tensor in needed:
            operands, result, values = [self._on_host[x] for x in tensor.operands], tensor.type, tensor.value
            identity: object = tensor if tensor.op == Op.INPUT else (tensor.op, result, tensor.attributes, *operands)
            if values is not None:
                if tensor in tables:  # Its rows go to the chip, so more digits would only make the package larger.
                    values = stored_as(values, self._precision, tensor.name)
                identity, result = _fingerprint(values), result._replace(dtype=HostType(values.dtype.name))
            if identity not in self._shared:
                self._shared[identity] = self.new.add(
                    tensor.op,
                    operands,
                    result,
                    tensor.attributes,
                    tensor.origin,
                    tensor.data if values is None else values,
                )
            self._on_host[tensor] = self._shared[identity]

    def add_tail(self, tail: list[Tensor], kept: list[Tensor]) -> None:
        """`kept` are outputs that the host has before the call, and that the chip could not hold."""
        for tensor in tail:
            for x in tensor.operands:
                if x not in self._on_host:
                    result = TensorType(x.shape, x.dtype)
                    self._on_host[x] = self.new.add(RESULT, [self.of(x)], result, origin=x.origin)
            operands = [self._on_host[x] for x in tensor.operands]
            self._on_host[tensor] = self.new.add(tensor.op, operands, tensor.type, tensor.attributes, tensor.origin)
        self.became |= {tensor: self._on_host[tensor] for tensor in (*tail, *kept)}
        # A program needs an output, even if the host computes all of the model's.
        if all(x.node.on_host for x in self.new.tensors):
            nothing = TensorType((1,), self._precision)
            zero = self.add(self._claim("unused"), Op.WEIGHT, (), nothing, data=np.zeros(1, np.float32))
            self.new.add(RESULT, [zero], nothing._replace(dtype=HostType.FLOAT32), origin=zero.origin)

    def add_chip_node(self, tensor: Tensor) -> None:
        result = self._chip_type(tensor)
        if tensor.op == Op.STATE:
            inputs = [self._on_host[given] for given in tensor.operands]
            self.became[tensor] = self.add(self._name(tensor), Op.STATE, inputs, result, data=tensor.data)
            return
        operands = [self._operand(tensor, position) for position in range(len(tensor.operands))]
        if tensor.op == Op.CAST and tensor.operands[0].dtype is BOOL:
            self.became[tensor] = operands[0]
            return
        name = self._name(tensor)
        made = self.add(name, tensor.op, operands, result, tensor.attributes, tensor.data)
        try:
            require_node(made.node, [operand.type for operand in operands])
        except RuleError as error:
            raise InputError(f"{tensor.op} {name}: {error}") from None
        self.became[tensor] = made

    def add_casts(self, tensor: Tensor, readers: list[Tensor]) -> None:
        """At once, or the cast of a value that all layers read would lie in the first, and set it apart."""
        for reader in readers:
            self._cast(self.became[tensor], self._chip_type(tensor, reader))

    def bad_constants(self, readers: Collection[Tensor]) -> dict[Tensor, str]:
        """By reader: why the chip cannot hold one of its constants."""
        found = {}
        for reader in readers:
            try:
                for position, operand in enumerate(reader.operands):
                    if operand.value is not None:
                        self._operand(reader, position)
            except InputError as error:
                found[reader] = str(error)
        return found

    def of(self, tensor: Tensor) -> Tensor:
        """The chip's node for a tensor."""
        if tensor in self.became:
            return self.became[tensor]
        if tensor.value is not None:
            return self._weight(tensor, self._chip_type(tensor), (tensor, False))
        return self._feed(tensor, self._chip_type(tensor))

    def _feed(self, tensor: Tensor, result: TensorType) -> Tensor:
        if (identity := (Op.INPUT, source := self._on_host[tensor], result)) not in self._shared:
            self._shared[identity] = self.add(self._name(tensor), Op.INPUT, [source], result)
        return self._shared[identity]

    def _chip_type(self, tensor: Tensor, reader: Tensor | None = None) -> TensorType:
        """As it is computed, or as `reader` takes it."""
        if not tensor.node.on_host:
            return tensor.type
        if not (user := reader or tensor).node.on_host:
            return TensorType(tensor.shape, user.dtype)
        if user.op == Op.STORE:
            user = user.operands[0]
        if user.op == Op.ATTENTION:  # Its kernels exist in F16 only.
            return TensorType(tensor.shape, Precision.F16)
        return TensorType(tensor.shape, Precision.F32 if user in self._wide else self._precision)

    def _operand(self, reader: Tensor, position: int) -> Tensor:
        """Exporters merge initializers that happen to be equal, so only matrices and masks are ever shared."""
        result = self._chip_type(tensor := reader.operands[position], reader)
        if tensor.value is None:
            return self._cast(self.became[tensor], result) if tensor in self.became else self._feed(tensor, result)
        elementwise = reader.op in OPERATORS and OPERATORS[reader.op].family is Family.ELEMENTWISE
        if elementwise and tensor.scalar is not None:
            name = self._name(tensor)
            value = _scalar_for(reader.op, tensor.scalar, result.precision, name)
            return self.add(name, Op.SCALAR, (), result, Attributes(value=value))
        if reader.op == Op.ATTENTION and position == 3:
            return self._weight(tensor, result, _fingerprint(tensor.value))
        is_matrix = sum(length > 1 for length in tensor.shape) > 1
        return self._weight(tensor, result, (tensor, elementwise) if is_matrix else object())

    def _weight(self, constant: Tensor, result: TensorType, use: object) -> Tensor:
        if (identity := (Op.WEIGHT, use, result)) not in self._shared:
            name = self._name(constant)
            values = stored_as(np.asarray(constant.value), result.precision, name)
            self._shared[identity] = self.add(name, Op.WEIGHT, (), result, data=values)
        return self._shared[identity]

    def _cast(self, tensor: Tensor, result: TensorType) -> Tensor:
        if tensor.type == result:
            return tensor
        if (identity := (Op.CAST, tensor)) not in self._shared:
            self._shared[identity] = self.add(self._claim(f"{tensor.name}/{result.dtype}"), Op.CAST, [tensor], result)
        return self._shared[identity]

    def _name(self, tensor: Tensor) -> str:
        """An ONNX node's own name goes to the first of its operators that is no view."""
        suffix, name = _SUFFIXES.get(tensor.op, tensor.op), tensor.name
        if tensor.node.on_host or tensor.value is not None:
            name = printable(name) or suffix
            is_added_view = tensor.op in VIEW_OPS and tensor.origin and tensor.origin.kind.lower() != tensor.op
            if is_added_view or name in self._chosen_names:
                return self._claim(f"{name}/{suffix}")
        return self._claim(f"{name}/{suffix}" if name in self._names else name)

    def _claim(self, wanted: str) -> str:
        name, count = wanted, 1
        while name in self._names:
            name, count = f"{wanted}_{count + 1}", count + 1
        self._names.add(name)
        return name


def printable(name: str) -> str:
    return re.sub(r"[^!-~]", "_", name)


def _fingerprint(values: Array) -> tuple[object, ...]:
    return values.shape, values.dtype.name, digest(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)


def _scalar_for(op: str, number: float, precision: Precision, name: str) -> float:
    """Kernels compute in F32, but the result must fit the chip's precision."""
    if op in ("equal", "less", "less_equal"):
        return number
    if op not in ("maximum", "minimum", "where") or math.isnan(number):
        require_representable(np.asarray(number), precision, f"constant {name}")
    if precision is Precision.F16 and 0 < abs(number) < F16_SMALLEST_FACTOR:
        if op in ("multiply", "divide"):
            raise InputError(f"{name} is {number:g}, which f16 cannot scale by; use `precision: f32`")
        return math.copysign(max(abs(number), _F16_SMALLEST), number)  # An epsilon must not become 0.
    return number
