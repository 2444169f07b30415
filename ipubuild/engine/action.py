"""One call of a step: its key, performing it, and the action record that it leaves."""

import inspect
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

from ipubuild.engine.encoding import Bytes, DecodeError, Ref, decode, digest, encode, refer
from ipubuild.engine.notes import with_note
from ipubuild.engine.step import Step
from ipubuild.engine.store.objects import DIGEST

Inputs = dict[str, tuple[str, ...]]
"""By parameter: the argument's digest, then those of the objects that were read through it."""


class Call(NamedTuple):
    step: Step[..., Any]
    arguments: dict[str, Ref[Any]]
    label: str
    key: str
    within: str = ""
    """For a nested step, the key of the step that calls it."""

    @classmethod
    def of(cls, step: Step[..., Any], arguments: Mapping[str, Any], label: str = "") -> Self:
        refs = {name: it if isinstance(it, Ref) else refer(it) for name, it in arguments.items()}
        parts = (step.name, step.code_digest, {name: ref.digest for name, ref in refs.items()})
        return cls(step, refs, label or step.function.__name__, digest(encode(parts).data))

    @classmethod
    def again(cls, step: Step[..., Any], inputs: Inputs) -> Self:
        """A call that was made elsewhere. It has the same key only if `step` has the same code."""
        return cls.of(step, {name: Ref(digests[0]) for name, digests in inputs.items()})

    @property
    def nesting(self) -> dict[str, str]:
        """What the call's events say of that."""
        return {"within": self.within} if self.within else {}

    @property
    def identity(self) -> dict[str, str]:
        return {"layer": self.step.layer, "label": self.label, "key": self.key}

    def gather(self, load: Callable[[Ref[Any]], Any]) -> tuple[dict[str, Any], Inputs]:
        """The arguments' values. Even one given as a value is decoded, so a step cannot tell cold from warm."""

        def resolve(value: Any, read: list[str]) -> Any:
            if isinstance(value, Ref):
                read.append(value.digest)
                return resolve(load(value), read)
            return tuple(resolve(it, read) for it in value) if type(value) is tuple else value

        read: dict[str, list[str]] = {name: [] for name in self.arguments}
        values = {name: resolve(ref, read[name]) for name, ref in self.arguments.items()}
        return values, {name: tuple(dict.fromkeys(digests)) for name, digests in read.items()}

    def perform(self, values: dict[str, Any]) -> tuple[Ref[Any], float]:
        """The result, and the seconds that it took."""
        bound = inspect.BoundArguments(self.step.signature, values)
        started = time.perf_counter()
        return with_note(lambda: self.step.function(*bound.args, **bound.kwargs)), time.perf_counter() - started


class Record(NamedTuple):
    """All that is needed to explain an executed step, run it again, and keep what it needs."""

    key: str
    step: str
    layer: str
    label: str
    code: str
    """The digest of the step's fingerprint."""
    inputs: Inputs
    outputs: tuple[str, ...]
    """The result's digest, then those of the objects that it refers to, then that of the step's note if it kept one."""
    run: str
    seconds: float

    @property
    def result(self) -> str:
        return self.outputs[0]

    @property
    def objects(self) -> set[str]:
        return {self.code, *self.outputs}.union(*self.inputs.values())

    def refer(self) -> Ref[Any]:
        return refer(self._asdict())

    @classmethod
    def parse(cls, data: Bytes) -> Self:
        """Raises `DecodeError` for anything but a record."""
        try:
            it = cls(**decode(data, plain=True))
            texts = all(type(text) is str for text in (it.step, it.layer, it.label, it.run, *it.inputs))
            lists = all(type(digests) is tuple and digests for digests in (it.outputs, *it.inputs.values()))
            if texts and lists and type(it.seconds) is float and all(map(DIGEST.fullmatch, {it.key, *it.objects})):
                return it
        except (TypeError, AttributeError):
            pass
        raise DecodeError("it is no action record")
