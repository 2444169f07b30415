"""State: inputs of an ONNX file that stay on the chip, and take the values of outputs from one call to the next.

If the output is longer along one axis, the input takes its end. An output that only repeats its input keeps what a call
has set, such as an encoder's keys. State that each call adds to, such as a counter, is kept in F32. The emulator and a
card get the starting state with the weights.
"""

from collections.abc import Collection, Mapping

from ipubuild.frontend.draft import Origin, Tensor, give_origin
from ipubuild.frontend.operations import OPAQUE, part
from ipubuild.ir.data import RandomStream
from ipubuild.ir.graph import HostType, Op
from ipubuild.support.errors import InputError
from ipubuild.support.wording import suggestion

_PAST, _PRESENT = "past_key_values.", "present."
_ZEROS = RandomStream(deviation=0)


def state_pairs(state: str | Mapping[str, str], inputs: Collection[str], outputs: Collection[str]) -> dict[str, str]:
    """By input: the output whose value it takes. `state` is such pairs, or the word `auto`."""
    if isinstance(state, str):
        wanted = {name: _PRESENT + name.removeprefix(_PAST) for name in inputs if name.startswith(_PAST)}
        if pairs := {name: output for name, output in wanted.items() if output in outputs}:
            return pairs
        raise InputError(
            f"state is auto, but it has no input {_PAST}X with an output {_PRESENT}X; "
            "export it with its cache, or name each pair, as in `--state INPUT=OUTPUT`"
        )
    for name, output in state.items():
        for role, wanted_name, known in (("input", name, inputs), ("output", output, outputs)):
            if wanted_name not in known:
                raise InputError(
                    f"state {name}={output}: it has no {role} {wanted_name!r}; {suggestion(wanted_name, known)}"
                )
    return dict(state)


def kept(given: Tensor) -> Tensor:
    """What the model reads in place of an input. An empty one has nothing to keep, and `store` refuses integers."""
    if not (given.size and given.is_float):
        return given
    return given.draft.add(Op.STATE, [given], given.type, origin=given.origin, data=_ZEROS)


def store(state: Tensor, output: str, value: Tensor, declared: HostType) -> None:
    """Have the state take the output's value after each call, or its end if it is longer."""
    if value.op != OPAQUE:  # That one will be refused for its own reason.
        if reason := _mismatch(state, output, value, declared):
            outputs = state.draft.outputs  # As an output, it is listed with all else that cannot be compiled.
            refused = state.draft.add(OPAQUE, [outputs.get(output, value)], value.type, origin=Origin("output", output))
            refused.refusal, outputs[output] = reason, refused
            return
        for axis, (length, grown) in enumerate(zip(state.shape, value.shape, strict=True)):
            value = part(value, axis, range(grown - length, grown))
    if state.size and value is not state:
        give_origin([state.draft.add(Op.STORE, [state, value], state.type)], Origin("output", output))


def _mismatch(state: Tensor, output: str, value: Tensor, declared: HostType) -> str | None:
    both = (
        f"state {state.name}={output}: the input is {state.type} and the output {value.type._replace(dtype=declared)}"
    )
    growth = [grown - length for length, grown in zip(state.shape, value.shape, strict=False) if grown != length]
    if state.rank != value.rank or len(growth) > 1 or min(growth, default=0) < 0 or declared != state.type.dtype:
        return f"{both}; give an output of the same type and shape, or one that is longer along one axis"
    if not state.is_float:
        return f"{both}, but only floats can stay on the chip; give this input in each call"
    return None
