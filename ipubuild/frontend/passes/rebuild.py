"""Copying a draft node by node, for passes that change some of it."""

from collections.abc import Callable, Iterable, Iterator

from ipubuild.frontend.draft import NO_ATTRIBUTES, Draft, Origin, Tensor, UnsupportedError, give_origin, in_order
from ipubuild.ir.data import Data
from ipubuild.ir.graph import HOST_OPS, Attributes, Loop, Op, TensorType


class Rebuild:
    def __init__(self, old: Draft) -> None:
        self.old, self.new = old, Draft()
        self.became: dict[Tensor, Tensor] = {}

    def walk(self) -> Iterator[Tensor]:
        """The old tensors. What is added while the walk is inside a loop makes up that loop's copy."""
        loops, first = {loop.first: loop for loop in self.old.loops}, 0
        loop: Loop | None = None
        for tensor in list(self.old.tensors):
            if tensor.index in loops:
                loop, first = loops[tensor.index], len(self.new.tensors)
            yield tensor
            if loop and tensor.index == loop.end - 1:
                self.new.loops.append(Loop(first, len(self.new.tensors), loop.iterations))

    def add(
        self,
        name: str,
        op: str,
        operands: Iterable[Tensor],
        result: TensorType,
        attributes: Attributes = NO_ATTRIBUTES,
        data: Data | None = None,
    ) -> Tensor:
        return self.new.add(op, operands, result, attributes, Origin(op, name), data)

    def copy(self, tensor: Tensor, operands: Iterable[Tensor] | None = None) -> Tensor:
        operands = list(map(self.of, tensor.operands) if operands is None else operands)
        copy = self.new.add(tensor.op, operands, tensor.type, tensor.attributes, tensor.origin, tensor.data)
        copy.refusal, self.became[tensor] = tensor.refusal, copy
        return copy

    def of(self, tensor: Tensor) -> Tensor:
        """A tensor that has not been copied yet is copied now. So weights that nothing needs are dropped."""
        return self.became.get(tensor) or self.copy(tensor)

    def finish(self) -> Draft:
        self.new.outputs = {name: self.of(tensor) for name, tensor in self.old.outputs.items()}
        for region in self.old.regions:
            nodes = tuple(self.of(self.old.tensors[index]).index for index in region.nodes)
            self.new.regions.append(region._replace(nodes=nodes))
        return self.new


def roots_of(draft: Draft) -> list[Tensor]:
    """What a pass must keep: outputs, inputs, weights, baked subgraphs, and whatever else nothing reads."""
    read = {operand for tensor in draft.tensors for operand in tensor.operands}
    kept = [x for x in draft.tensors if x.op in HOST_OPS or (x not in read and x.op != Op.CONSTANT)]
    return [*draft.outputs.values(), *kept, *(draft.tensors[index] for use in draft.regions for index in use.nodes)]


def rewritten(draft: Draft, rule: Callable[[Tensor], Tensor | None]) -> Draft:
    """The draft with what `rule` gives in place of each tensor, and in that tensor's place in the order.

    The rule is tried from the outputs backwards, so the longest match wins. It is not tried on what it made,
    nor inside a baked subgraph, which is already planned.
    """
    rebuild, count, roots = Rebuild(draft), len(draft.tensors), roots_of(draft)
    uses = (pair for region in draft.regions for pair in zip(region.nodes, region.graph.nodes, strict=True))
    baked = {index for index, inner in uses if inner.op != Op.INPUT}
    replacements: dict[Tensor, Tensor] = {}

    def behind(tensor: Tensor) -> list[Tensor]:
        try:
            if tensor.index < count and tensor.index not in baked and (replacement := rule(tensor)):
                give_origin([replacement], tensor.origin)
                replacements[tensor] = replacement
                return [replacement]
        except UnsupportedError as reason:
            tensor.refusal = str(reason)
        return tensor.operands

    live = set(in_order(roots, behind))
    for tensor in rebuild.walk():
        if tensor in replacements:
            for made in in_order([replacements[tensor]], lambda made: [] if made in rebuild.became else made.operands):
                rebuild.of(made)
            rebuild.became[tensor] = rebuild.became[replacements[tensor]]
        elif tensor in live:
            rebuild.of(tensor)
    return rebuild.finish()


def copied(draft: Draft) -> Draft:
    """Passes add to the draft that they read, so one that is still being built is copied first."""
    return rewritten(draft, lambda _: None)
