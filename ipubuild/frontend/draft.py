"""A graph under construction, with its names and values. Front ends add nodes to one, and passes copy it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ipubuild.ir.data import Data
from ipubuild.ir.graph import Attributes, Graph, HostType, Loop, Names, Node, Op, TensorType
from ipubuild.ir.host_functions import HOST_FUNCTIONS, INDEXING, RESULT
from ipubuild.ir.model import Model, Region, Source, Tolerance
from ipubuild.support.arrays import Array

NO_ATTRIBUTES = Attributes()


class UnsupportedError(Exception):
    """Says why a node cannot be compiled, but not which."""


class Origin(NamedTuple):
    """What a node comes from: an ONNX node, input or initializer, or an operator of the builder's."""

    kind: str
    name: str


class Tensor:
    """One node of a draft, with its operands at hand."""

    def __init__(self, draft: "Draft", node: Node, origin: Origin | None, data: Data | None) -> None:
        self.draft, self.index, self.node, self.origin, self.data = draft, len(draft.tensors), node, origin, data
        self.op, self.type, self.attributes = node.op, node.type, node.attributes
        self.shape, self.is_float = node.type.shape, not node.on_host or node.type.dtype.startswith("float")
        self.dtype = HostType.FLOAT32 if node.on_host and self.is_float else node.type.dtype
        """The host computes all floats in F32. It is the settings and not a file that choose the chip's precision."""
        self.operands: list[Tensor] = [draft.tensors[index] for index in node.operands]
        self.depth: int = 1 + max((operand.depth for operand in self.operands), default=0)
        self.refusal: str | None = None
        """Why it cannot be compiled. That is an error only if an output needs it."""
        known = self.op == Op.CONSTANT or (node.on_host and (self.op == Op.INPUT or self.op in HOST_FUNCTIONS))
        looks_up = self.op in INDEXING and self.operands[0].op == Op.CONSTANT
        brings_numbers = self.is_float and (self.op == Op.INPUT or looks_up)
        self.is_mask: bool = known and not brings_numbers and all(operand.is_mask for operand in self.operands)
        """Whether the host can compute it without any of the numbers that the model works on."""
        adds_up = self.is_float and self.op in ("sum", "running_sum")
        self.suits_host: bool = self.is_mask or (
            known and not adds_up and all(operand.suits_host for operand in self.operands)
        )

    @property
    def name(self) -> str:
        return self.origin.name if self.origin else self.op

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def value(self) -> Array | None:
        """Its values, if it is a constant."""
        return self.data if self.op == Op.CONSTANT and isinstance(self.data, np.ndarray) else None

    @property
    def scalar(self) -> float | None:
        """Its value, if it is a constant of one element."""
        return float(self.value.flat[0]) if self.value is not None and self.size == 1 else None


class Draft:
    def __init__(self) -> None:
        self.tensors: list[Tensor] = []
        self.outputs: dict[str, Tensor] = {}
        self.loops: list[Loop] = []
        self.regions: list[Region] = []

    def add(
        self,
        op: str,
        operands: Iterable[Tensor],
        result: TensorType,
        attributes: Attributes = NO_ATTRIBUTES,
        origin: Origin | None = None,
        data: Data | None = None,
    ) -> Tensor:
        node = Node(op, tuple(operand.index for operand in operands), result, attributes)
        self.tensors.append(tensor := Tensor(self, node, origin, data))
        return tensor

    def constant(self, value: Array | float, origin: Origin | None = None) -> Tensor:
        array = np.asarray(value)
        return self.add(Op.CONSTANT, (), TensorType(array.shape, host_type(array.dtype)), origin=origin, data=array)

    def chip_outputs(self) -> dict[str, Tensor]:
        """The outputs that are the chip's own, and then whatever else the host's tail reads."""
        found = {name: tensor for name, tensor in self.outputs.items() if not tensor.node.on_host}
        for tensor in (x.operands[0] for x in self.tensors if x.op == RESULT):
            if tensor not in found.values():
                name = tensor.name
                while name in found or name in self.outputs:
                    name += "_"
                found[name] = tensor
        return found

    def graph(self) -> Graph:
        outputs = tuple(tensor.index for tensor in self.chip_outputs().values())
        return Graph(tuple(tensor.node for tensor in self.tensors), outputs, tuple(self.loops))

    def model(self, tolerance: Tolerance, source: Source | None = None) -> Model:
        names = Names(tuple(self._distinct_names()), tuple(self.chip_outputs()))
        data = {tensor.index: tensor.data for tensor in self.tensors if tensor.data is not None}
        return Model(self.graph(), names, data, tolerance, tuple(self.regions), source)

    def _distinct_names(self) -> Iterator[str]:
        taken: set[str] = set()
        for tensor in self.tensors:
            name = tensor.name
            if not tensor.node.on_host:
                while name in taken:
                    name += "_"
                taken.add(name)
            yield name


def host_type(dtype: np.dtype[np.generic]) -> HostType:
    if dtype.name not in list(HostType):
        raise UnsupportedError(f"{dtype.name} values are not supported")
    return HostType(dtype.name)


def in_order(
    roots: Iterable[Tensor],
    operands: Callable[[Tensor], Sequence[Tensor]],
    depth: Callable[[Tensor], int] = lambda tensor: tensor.depth,
) -> Iterator[Tensor]:
    """Each tensor after its operands, of which the deepest comes first. So equal layers come in equal runs.

    Neither names nor the order of the nodes play a part.
    """
    pending, seen = [(root, False) for root in reversed(list(roots))], set[Tensor]()
    while pending:
        tensor, ready = pending.pop()
        if ready:
            yield tensor
        elif tensor not in seen:
            seen.add(tensor)
            pending.append((tensor, True))
            deepest_first = sorted(operands(tensor), key=lambda operand: -depth(operand))
            pending += [(operand, False) for operand in reversed(deepest_first)]


def readers_by_tensor(readers: Iterable[Tensor]) -> dict[Tensor, list[Tensor]]:
    """A tensor that none of them reads has an empty list."""
    found: dict[Tensor, list[Tensor]] = defaultdict(list)
    for reader in readers:
        for operand in reader.operands:
            found[operand].append(reader)
    return found


def give_origin(tensors: Iterable[Tensor], origin: Origin | None) -> None:
    """To these tensors, and to all behind them, where there is none yet."""
    pending = list(tensors)
    while pending:
        if (tensor := pending.pop()).origin is None:
            tensor.origin = origin
            pending += tensor.operands
