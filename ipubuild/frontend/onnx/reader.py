"""From an ONNX file's nodes to a draft. A node that cannot be translated becomes an opaque one, and reading goes on."""

import contextlib
import inspect
import itertools
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

from ipubuild.frontend.digests import Contents
from ipubuild.frontend.draft import Draft, Origin, Tensor, UnsupportedError, give_origin, host_type
from ipubuild.frontend.onnx.defaults import needed_as_constants, optional_inputs
from ipubuild.frontend.onnx.operators.catalog import OPERATORS
from ipubuild.frontend.onnx.operators.table import Site, Translation
from ipubuild.frontend.onnx.protobuf import open_model, tensor_values
from ipubuild.frontend.onnx.remedies import why_unknown
from ipubuild.frontend.onnx.runtime import RuntimeRefusalError, run_unoptimized
from ipubuild.frontend.onnx.shapes import declared_type, input_shapes
from ipubuild.frontend.onnx.state import kept, state_pairs, store
from ipubuild.frontend.operations import FLOAT, OPAQUE, require, require_foldable
from ipubuild.ir.graph import HostType, Op, TensorType
from ipubuild.ir.rules import MAX_RANK
from ipubuild.ir.views import Shape
from ipubuild.support.errors import InputError
from ipubuild.support.wording import suggestion

FIRST_OPSET = 11
_FOLDING_IR_VERSION = 10
_STANDARD = ("", "ai.onnx")
_FOLDED_WITHOUT_COPY = frozenset({"Identity", "Transpose", "Reshape", "Cast", "Shape", "Size"})
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_CONSTANT_TYPES = {"value_float": "float32", "value_floats": "float32", "value_int": "int64", "value_ints": "int64"}
_MISMATCHES = (ValueError, IndexError, KeyError, TypeError, AttributeError, ArithmeticError)


class Reading(NamedTuple):
    draft: Draft
    """All its nodes have the host's types, until the passes have placed them."""
    output_types: tuple[HostType, ...]
    state: dict[str, str]
    """By input, but for those that are empty: the output whose value it takes."""
    sources: dict[str, str]
    """By the name of each of the file's tensors, that of the node or input which gives it."""


def read(
    path: Path,
    contents: Contents,
    shapes: Mapping[str, Shape],
    outputs: Sequence[str],
    state: str | Mapping[str, str],
    fixed: Collection[str] = (),
) -> Reading:
    """`fixed` are initializers that stay constants though the file lists them as inputs."""
    model, initializers = open_model(path, contents)
    optional = optional_inputs(model, initializers, shapes).difference(fixed)
    defaults = {name: initializers.pop(name) for name in optional}
    try:
        reader = _Reader(path, contents, _flat_and_sorted(model))
        declared = [value for value in model.graph.input if value.name not in initializers]
        dtypes = {value.name: declared_type(value, "input") for value in declared}
        lengths = input_shapes(declared, {name: array.shape for name, array in defaults.items()} | dict(shapes))
        for name, dtype in dtypes.items():
            result = TensorType(lengths[name], dtype)
            default = defaults[name] if name in defaults and defaults[name].shape == result.shape else None
            reader.values[name] = reader.draft.add(Op.INPUT, (), result, origin=Origin("input", name), data=default)
        known = {value.name: value for value in model.graph.output}
        pairs = state_pairs(state, dtypes, known)
        reader.values |= {name: kept(reader.values[name]) for name in pairs}
        reader.define(initializers)
        reader.walk(reader.model.graph.node)
        for name in outputs:
            if name not in known:
                raise InputError(f"it has no output {name!r}; {suggestion(name, known)}")
        returned = outputs or [name for name in known if name not in pairs.values()]
        reader.draft.outputs = {name: reader.tensor(name) for name in returned}
        for name, output in pairs.items():
            store(reader.tensor(name), output, reader.tensor(output), declared_type(known[output], "output"))
        if not reader.draft.outputs:
            raise InputError("it has no output but those that are state; name one under `outputs` to have it returned")
        output_types = tuple(declared_type(known[name], "output") for name in reader.draft.outputs)
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
    if needed := needed_as_constants(reader.draft):
        return read(path, contents, shapes, outputs, state, {*fixed, *needed})
    held = {name: pairs[name] for name in pairs if reader.tensor(name).size}
    return Reading(reader.draft, output_types, held, {name: tensor.name for name, tensor in reader.values.items()})


def _flat_and_sorted(model: onnx.ModelProto) -> onnx.ModelProto:
    """With the file's own functions written out, and each node after those that it reads."""
    from onnxscript import ir

    logging.getLogger("onnx_ir").setLevel(logging.ERROR)  # What it warns of is refused below, in one message.
    try:
        graph = ir.from_proto(model)
        ir.passes.common.InlinePass()(graph)
        graph.graph.sort()
        flat: onnx.ModelProto = ir.to_proto(graph)
    except Exception as error:  # Each kind of inconsistency has its own class.
        raise InputError(f"its graph is inconsistent ({error.__cause__ or error}); export it again") from None
    return flat


class _Reader:
    def __init__(self, path: Path, contents: Contents, model: onnx.ModelProto) -> None:
        self.path, self.contents, self.model = path, contents, model
        self.opset = max((used.version for used in model.opset_import if used.domain in _STANDARD), default=FIRST_OPSET)
        if self.opset < FIRST_OPSET:
            raise InputError(f"it has opset {self.opset}; export or convert it to opset {FIRST_OPSET} or later")
        self.values: dict[str, Tensor] = {}
        self.draft = Draft()
        self._unknown: set[Tensor] = set()
        """Opaque tensors whose shapes and types are not known either. Those of their first operands stand in."""
        self._would_fold: set[Tensor] = set()
        """Opaque tensors that follow from shapes alone."""

    def tensor(self, name: str) -> Tensor:
        if name not in self.values:
            raise InputError(f"nothing in its graph gives the value {name!r}; export it again")
        return self.values[name]

    def define(self, initializers: Mapping[str, Any]) -> None:
        for name, array in initializers.items():
            origin = Origin("initializer", name)
            try:
                self.values[name] = self.draft.constant(array, origin)
            except UnsupportedError as reason:
                self.values[name] = self._refused([], None, str(reason))
                self.values[name].origin = origin

    def walk(self, nodes: Iterable[onnx.NodeProto]) -> None:
        for node in nodes:
            kind = node.op_type if node.domain in _STANDARD else f"{node.domain}.{node.op_type}"
            operands = [self.tensor(name) if name else None for name in node.input]
            if self._unknown.intersection(operands):
                folds = all(x.value is not None or x in self._would_fold for x in operands if x)
                results = self._guessed(node, kind, operands, None if folds or kind in OPERATORS else why_unknown(kind))
                self._would_fold.update(results if folds or kind in ("Shape", "Size") else ())
            else:
                try:
                    results = self._translate(node, kind, operands)
                except UnsupportedError as error:
                    results = self._opaque(node, operands, str(error))
                except _MISMATCHES as error:
                    results = self._opaque(node, operands, f"its inputs and attributes do not go together: {error}")
            if len(results) < len(node.output):
                results += self._opaque(node, operands, "only its main outputs are supported; leave the others unused")[
                    len(results) :
                ]
            give_origin(results, Origin(kind, node.name or next(iter(node.output), kind)))
            self.values.update(zip(node.output, results, strict=False))

    def _translate(self, node: onnx.NodeProto, kind: str, operands: list[Tensor | None]) -> list[Tensor]:
        attributes = {field.name: _plain(helper.get_attribute_value(field)) for field in node.attribute}
        if kind == "Constant" and "value" in attributes:
            return [self.draft.constant(tensor_values(attributes["value"], self.path, self.contents))]
        if kind == "Constant" and (plain := attributes.keys() & _CONSTANT_TYPES.keys()):
            return [self.draft.constant(np.array(attributes[key], _CONSTANT_TYPES[key])) for key in plain]
        if kind == "If" and operands[0] and operands[0].scalar is not None:
            branch = attributes["then_branch" if operands[0].scalar else "else_branch"]
            self.define({own.name: tensor_values(own, self.path, self.contents) for own in branch.initializer})
            self.walk(branch.node)
            return [self.tensor(value.name) for value in branch.output]
        failure = why_unknown(kind)
        if all(operand.value is not None for operand in operands if operand) and not kind.startswith(_RANDOM):
            try:
                if kind not in _FOLDED_WITHOUT_COPY:
                    return self._folded(node, operands)
            except RuntimeRefusalError as error:
                failure = f"onnxruntime cannot fold it: {error}"
        require(kind in OPERATORS, failure)
        _require_inputs(node, operands, self.opset)
        _require_attributes(node, OPERATORS[kind])
        results = OPERATORS[kind](Site(self.opset, len(node.output)), *operands, **attributes)
        return [results] if isinstance(results, Tensor) else list(results)

    def _guessed(
        self, node: onnx.NodeProto, kind: str, operands: list[Tensor | None], reason: str | None
    ) -> list[Tensor]:
        """Behind an unknown shape. The node is still translated, to find what else is wrong with it."""
        attempt = list[Tensor]()
        if kind in OPERATORS:
            try:
                _require_attributes(node, OPERATORS[kind])
            except UnsupportedError as error:
                reason = str(error)
            with contextlib.suppress(UnsupportedError, *_MISMATCHES):  # The guess may be at fault.
                attempt = self._translate(node, kind, operands)
        pairs = itertools.zip_longest(node.output, attempt[: len(node.output)])
        return [self._refused([tried, *operands], None, reason) for _, tried in pairs]

    def _folded(self, node: onnx.NodeProto, operands: list[Tensor | None]) -> list[Tensor]:
        for result in self._inferred(node, operands).values():
            require_foldable(tuple(axis.dim_value for axis in result.tensor_type.shape.dim), operands)
        pairs = zip(node.input, operands, strict=True)
        given = {name: np.array(x.value, order="C") for name, x in pairs if x and x.value is not None}
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in given.items()
        ]
        wanted = list(filter(None, node.output))
        graph = helper.make_graph([node], "fold", inputs, list(map(helper.make_empty_tensor_value_info, wanted)))
        opsets = list(self.model.opset_import)
        if node.domain in _STANDARD and onnx.defs.has(node.op_type, self.opset):
            # The oldest opset with this meaning: onnxruntime refuses any that is newer than itself.
            since = onnx.defs.get_schema(node.op_type, self.opset).since_version
            opsets = [helper.make_opsetid("", max(since, FIRST_OPSET))]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_FOLDING_IR_VERSION)
        found = dict(zip(wanted, run_unoptimized(model.SerializeToString(), wanted, [given])[0], strict=True))
        require(all(isinstance(result, np.ndarray) for result in found.values()), "only tensors are supported")
        return [self.draft.constant(found.get(name, 0.0)) for name in node.output]

    def _opaque(self, node: onnx.NodeProto, operands: list[Tensor | None], reason: str | None) -> list[Tensor]:
        """With their shapes, where ONNX can infer them, so that later nodes are judged too."""
        types, results = self._inferred(node, operands), []
        for name in node.output:
            tensor, result = types.get(name, onnx.TypeProto()).tensor_type, None
            if tensor.HasField("shape") and all(shape := tuple(axis.dim_value for axis in tensor.shape.dim)):
                with contextlib.suppress(UnsupportedError, KeyError):
                    result = TensorType(shape, host_type(np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))))
            results.append(self._refused(operands, result, reason))
        return results

    def _refused(self, operands: list[Tensor | None], result: TensorType | None, reason: str | None) -> Tensor:
        given = list(filter(None, operands))
        tensor = self.draft.add(OPAQUE, given, result or (given[0].type if given else TensorType((), FLOAT)))
        tensor.refusal = reason
        if result is None:
            self._unknown.add(tensor)
        return tensor

    def _inferred(self, node: onnx.NodeProto, operands: list[Tensor | None]) -> dict[str, onnx.TypeProto]:
        given = {name: operand for name, operand in zip(node.input, operands, strict=True) if operand}
        try:
            types = {
                name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype)), x.shape)
                for name, x in given.items()
            }
            data = {
                name: onnx.numpy_helper.from_array(x.value)
                for name, x in given.items()
                if x.value is not None and x.rank <= 1 and x.size <= MAX_RANK * 2
            }
            schema = onnx.defs.get_schema(node.op_type, self.opset, node.domain)
            return onnx.shape_inference.infer_node_outputs(schema, node, types, data)
        except Exception:  # Whatever the cause, the shapes are only missed.
            return {}


def _require_inputs(node: onnx.NodeProto, operands: list[Tensor | None], opset: int) -> None:
    """Some exporters use an operator, such as LayerNormalization, before the opset that defines it."""
    if node.domain not in _STANDARD or not onnx.defs.has(node.op_type):
        return
    at = opset if onnx.defs.has(node.op_type, opset) else onnx.defs.onnx_opset_version()
    schema, optional = onnx.defs.get_schema(node.op_type, at), onnx.defs.OpSchema.FormalParameterOption.Optional
    absent = [formal for formal, operand in itertools.zip_longest(schema.inputs, operands) if operand is None]
    whole = len(operands) <= schema.max_input and all(formal and formal.option == optional for formal in absent)
    require(whole, f"it cannot take these {len(operands)} inputs, so the file is damaged")


def _require_attributes(node: onnx.NodeProto, translate: Translation) -> None:
    """A translation that takes any attribute hands them on to another."""
    named = inspect.signature(translate).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in named.values()):
        unknown = sorted({field.name for field in node.attribute} - named.keys())
        require(not unknown, f"the attribute {' and '.join(unknown)} is not supported; export the node without it")


def _plain(attribute: Any) -> Any:
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else attribute
