"""From an ONNX file's nodes to terms. A node that cannot be translated becomes an opaque term, and reading goes on."""

import contextlib
import inspect
import itertools
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

from ipubuild.frontend.digests import Contents
from ipubuild.frontend.onnx import terms
from ipubuild.frontend.onnx.operators import OPERATORS, Site
from ipubuild.frontend.onnx.protobuf import open_model, tensor_values
from ipubuild.frontend.onnx.runtime import RuntimeRefusalError, run_unoptimized
from ipubuild.frontend.onnx.shapes import dtype_name, input_shapes
from ipubuild.frontend.onnx.terms import OPAQUE, Origin, Term, UnsupportedError, constant, require
from ipubuild.ir.front import INPUT
from ipubuild.ir.rules import MAX_RANK
from ipubuild.ir.views import Shape
from ipubuild.support.errors import InputError, suggestion

FIRST_OPSET = 11
_FOLDING_IR_VERSION = 10
_STANDARD = ("", "ai.onnx")
_FOLDED_WITHOUT_COPY = frozenset({"Identity", "Transpose", "Reshape", "Cast", "Shape", "Size"})
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_CONSTANT_TYPES = {"value_float": "float32", "value_floats": "float32", "value_int": "int64", "value_ints": "int64"}
_NO_SUCH_OPERATOR = "no such operator is supported"
_UNKNOWN = "unknown"
"""The type of an opaque term whose shape is not known either."""


class Port(NamedTuple):
    term: Term
    dtype: str
    """As the file declares it."""


class Reading(NamedTuple):
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    reasons: dict[Term, str]
    """Why each refused node's terms are opaque."""


def read(path: Path, contents: Contents, shapes: Mapping[str, Shape], outputs: Sequence[str]) -> Reading:
    model, initializers = open_model(path, contents)
    try:
        reader = _Reader(path, contents, _flat_and_sorted(model))
        declared = [it for it in model.graph.input if it.name not in initializers]
        dtypes, lengths = {it.name: dtype_name(it, "input") for it in declared}, input_shapes(declared, shapes)
        for name, dtype in dtypes.items():
            origin = Origin("input", name)
            reader.values[name] = Term(INPUT, (), lengths[name], terms.dtype_of(np.dtype(dtype)), origin=origin)
        inputs = {name: Port(reader.values[name], dtype) for name, dtype in dtypes.items()}
        reader.define(initializers)
        reader.walk(reader.model.graph.node)
        known = {it.name: it for it in model.graph.output}
        for name in outputs:
            if name not in known:
                raise InputError(f"it has no output {name!r}; {suggestion(name, known)}")
        results = {name: Port(reader.term(name), dtype_name(known[name], "output")) for name in outputs or known}
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
    return Reading(inputs, results, reader.reasons)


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
        self.opset = max((it.version for it in model.opset_import if it.domain in _STANDARD), default=FIRST_OPSET)
        if self.opset < FIRST_OPSET:
            raise InputError(f"it has opset {self.opset}; export or convert it to opset {FIRST_OPSET} or later")
        self.values: dict[str, Term] = {}
        self.reasons: dict[Term, str] = {}
        self._would_fold: set[Term] = set()
        """Opaque terms that follow from shapes alone."""

    def term(self, name: str) -> Term:
        if name not in self.values:
            raise InputError(f"nothing in its graph gives the value {name!r}; export it again")
        return self.values[name]

    def define(self, initializers: Mapping[str, Any]) -> None:
        for name, array in initializers.items():
            origin = Origin("initializer", name)
            try:
                self.values[name] = constant(array, origin)
            except UnsupportedError as reason:
                self.values[name] = Term(OPAQUE, (), (), _UNKNOWN, origin=origin)
                self.reasons[self.values[name]] = str(reason)

    def walk(self, nodes: Iterable[onnx.NodeProto]) -> None:
        for node in nodes:
            kind = node.op_type if node.domain in _STANDARD else f"{node.domain}.{node.op_type}"
            operands = [self.term(name) if name else None for name in node.input]
            results, reason = list[Term](), None
            if any(it and it.dtype == _UNKNOWN for it in operands):
                folds = all(it.value is not None or it in self._would_fold for it in operands if it)
                reason = None if folds or kind in OPERATORS else _NO_SUCH_OPERATOR
                results = self._opaque(node, operands, reason)
                self._would_fold.update(results if folds or kind in ("Shape", "Size") else ())
            else:
                try:
                    results = self._translate(node, kind, operands)
                except UnsupportedError as error:
                    results = self._opaque(node, operands, str(error))
                except (ValueError, IndexError, KeyError, TypeError, AttributeError, ArithmeticError) as error:
                    results = self._opaque(node, operands, f"its inputs and attributes do not go together: {error}")
            if len(results) < len(node.output):
                results += self._opaque(node, operands, "only its main outputs are supported")[len(results) :]
            terms.attribute(results, Origin(kind, node.name or next(iter(node.output), kind)))
            self.values.update(zip(node.output, results, strict=False))

    def _translate(self, node: onnx.NodeProto, kind: str, operands: list[Term | None]) -> list[Term]:
        attributes = {it.name: _plain(helper.get_attribute_value(it)) for it in node.attribute}
        if kind == "Constant" and "value" in attributes:
            return [constant(tensor_values(attributes["value"], self.path, self.contents))]
        if kind == "Constant" and (plain := attributes.keys() & _CONSTANT_TYPES.keys()):
            return [constant(np.array(attributes[it], _CONSTANT_TYPES[it])) for it in plain]
        if kind == "If" and operands[0] and operands[0].scalar is not None:
            branch = attributes["then_branch" if operands[0].scalar else "else_branch"]
            self.define({it.name: tensor_values(it, self.path, self.contents) for it in branch.initializer})
            self.walk(branch.node)
            return [self.term(it.name) for it in branch.output]
        failure = _NO_SUCH_OPERATOR
        if all(it.value is not None for it in operands if it) and not kind.startswith(_RANDOM):
            try:
                if kind not in _FOLDED_WITHOUT_COPY:
                    return self._folded(node, operands)
            except RuntimeRefusalError as error:
                failure = f"onnxruntime cannot fold it: {error}"
        require(kind in OPERATORS, failure)
        _require_inputs(node, operands, self.opset)
        unknown = sorted(attributes.keys() - inspect.signature(OPERATORS[kind]).parameters.keys())
        require(not unknown, f"the attribute {' and '.join(unknown)} is not supported")
        results = OPERATORS[kind](Site(self.opset, len(node.output)), *operands, **attributes)
        return [results] if isinstance(results, Term) else list(results)

    def _folded(self, node: onnx.NodeProto, operands: list[Term | None]) -> list[Term]:
        for result in self._inferred(node, operands).values():
            terms.require_foldable(tuple(it.dim_value for it in result.tensor_type.shape.dim), operands)
        pairs = zip(node.input, operands, strict=True)
        given = {name: np.array(it.value, order="C") for name, it in pairs if it and it.value is not None}
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(it.dtype), it.shape)
            for name, it in given.items()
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
        require(all(isinstance(it, np.ndarray) for it in found.values()), "only tensors are supported")
        return [constant(found.get(name, 0.0)) for name in node.output]

    def _opaque(self, node: onnx.NodeProto, operands: list[Term | None], reason: str | None) -> list[Term]:
        """With their shapes, where ONNX can infer them, so that later nodes are judged too."""
        types, given, results = self._inferred(node, operands), tuple(filter(None, operands)), []
        for name in node.output:
            tensor = types.get(name, onnx.TypeProto()).tensor_type
            shape, dtype = tuple(it.dim_value for it in tensor.shape.dim), _UNKNOWN
            if tensor.HasField("shape") and all(shape):
                with contextlib.suppress(UnsupportedError, KeyError):
                    dtype = terms.dtype_of(np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type)))
            results.append(Term(OPAQUE, given, shape, dtype))
        self.reasons |= dict.fromkeys(results, reason) if reason else {}
        return results

    def _inferred(self, node: onnx.NodeProto, operands: list[Term | None]) -> dict[str, onnx.TypeProto]:
        given = {name: it for name, it in zip(node.input, operands, strict=True) if it}
        try:
            types = {
                name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(np.dtype(it.dtype)), it.shape)
                for name, it in given.items()
            }
            data = {
                name: onnx.numpy_helper.from_array(it.value)
                for name, it in given.items()
                if it.value is not None and it.rank <= 1 and it.size <= MAX_RANK * 2
            }
            schema = onnx.defs.get_schema(node.op_type, self.opset, node.domain)
            return onnx.shape_inference.infer_node_outputs(schema, node, types, data)
        except Exception:  # Whatever the cause, the shapes are only missed.
            return {}


def _require_inputs(node: onnx.NodeProto, operands: list[Term | None], opset: int) -> None:
    """Some exporters use an operator, such as LayerNormalization, before the opset that defines it."""
    at = opset if onnx.defs.has(node.op_type, opset) else onnx.defs.onnx_opset_version()
    schema, optional = onnx.defs.get_schema(node.op_type, at), onnx.defs.OpSchema.FormalParameterOption.Optional
    absent = [formal for formal, it in itertools.zip_longest(schema.inputs, operands) if it is None]
    whole = len(operands) <= schema.max_input and all(it and it.option == optional for it in absent)
    require(whole, f"it cannot take these {len(operands)} inputs, so the file is damaged")


def _plain(attribute: Any) -> Any:
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else attribute
