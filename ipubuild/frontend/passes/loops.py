"""Rolling loops: equal consecutive layers become one Repeat, whose weights, state, inputs and outputs are stacked."""

import numpy as np

from ipubuild.frontend.draft import Draft, Origin, Tensor, give_origin
from ipubuild.frontend.operations import FLOAT, concat, part, reshape
from ipubuild.frontend.passes.layers import LayerSearch
from ipubuild.frontend.passes.rebuild import Rebuild
from ipubuild.ir.data import Random, stored_as
from ipubuild.ir.graph import HOST_OPS, Loop, Op, TensorType
from ipubuild.ir.host_functions import RESULT


def rolled(draft: Draft) -> Draft:
    rebuild, search, tail = Rebuild(draft), LayerSearch(draft), draft.graph().tail()
    operators, runs = search.operators, search.runs()
    for tensor in draft.tensors:
        if tensor.index in tail:
            continue
        if tensor.node.on_host or (tensor.op == Op.INPUT and tensor not in search.own):
            rebuild.copy(tensor)
    done = 0
    for run in runs:
        for tensor in operators[done : run.start]:
            rebuild.copy(tensor)
        _roll(rebuild, run.entering, [operators[at : at + run.period] for at in range(run.start, run.end, run.period)])
        done = run.end
    for tensor in (*operators[done:], *(draft.tensors[index] for index in sorted(tail))):
        rebuild.copy(tensor)
    return rebuild.finish()


def _roll(rebuild: Rebuild, entering: Tensor, layers: list[list[Tensor]]) -> None:
    stacks, first_result = dict[tuple[Tensor, ...], Tensor](), layers[0][-1]

    def operand(*by_layer: Tensor) -> Tensor:
        first, second, *_ = by_layer
        if second is first_result:
            return carry
        differ = {tensor.node if tensor.op == Op.SCALAR else tensor for tensor in by_layer}
        if first.op not in HOST_OPS | {Op.SCALAR} or len(differ) == 1:
            return rebuild.of(first)
        if by_layer not in stacks:
            stacks[by_layer] = rebuild.add(f"{first.name}/now", Op.EACH, [_stacked(rebuild, by_layer)], first.type)
        return stacks[by_layer]

    before, name = rebuild.of(entering), f"layers_{len(rebuild.new.loops)}"
    carry = rebuild.add(f"{name}/carry", Op.CARRY, [before], entering.type)
    outputs, returned = set(rebuild.old.outputs.values()) - {layers[-1][-1]}, dict[tuple[Tensor, ...], Tensor]()
    for same in zip(*layers, strict=True):
        copy = rebuild.copy(same[0], map(operand, *(tensor.operands for tensor in same)))
        if same[0] in outputs:
            returned[same] = rebuild.add(f"{copy.name}/all", Op.STACK, [copy], _stacked_type(same))
    result = rebuild.add(f"{name}/yield", Op.YIELD, [carry, rebuild.became[first_result]], entering.type)
    rebuild.became[layers[-1][-1]] = result
    rebuild.new.loops.append(Loop(carry.index, result.index + 1, len(layers)))
    for same, stack in returned.items():
        rebuild.became.update(zip(same, _taken_apart(stack), strict=True))


def _stacked(rebuild: Rebuild, by_layer: tuple[Tensor, ...]) -> Tensor:
    first = by_layer[0]
    inputs = [rebuild.of(given) for tensor in by_layer for given in tensor.operands]
    if first.op == Op.INPUT:
        joined = concat([reshape(given, (1, *given.shape)) for given in inputs], 0)
        give_origin([joined], Origin("input", f"({first.name} to {by_layer[-1].name})"))
        return rebuild.add(first.name, Op.INPUT, [joined], _stacked_type(by_layer))
    values = first.data if isinstance(first.data, Random) else np.stack(list(map(_values, by_layer)))
    op = Op.STATE if first.op == Op.STATE else Op.WEIGHT
    return rebuild.add(first.name, op, inputs, _stacked_type(by_layer), data=values)


def _stacked_type(by_layer: tuple[Tensor, ...]) -> TensorType:
    return by_layer[0].type._replace(shape=(len(by_layer), *by_layer[0].shape))


def _taken_apart(stack: Tensor) -> list[Tensor]:
    """Each layer's output, as the host's tail takes it from the stack."""
    whole = stack.draft.add(RESULT, [stack], TensorType(stack.shape, FLOAT))
    parts = [reshape(part(whole, 0, range(layer, layer + 1)), stack.shape[1:]) for layer in range(stack.shape[0])]
    give_origin(parts, stack.origin)
    return parts


def _values(tensor: Tensor) -> np.ndarray:
    if tensor.op == Op.SCALAR:
        return stored_as(np.full(tensor.shape, tensor.attributes.value), tensor.type.precision, tensor.name)
    return np.asarray(tensor.data)
