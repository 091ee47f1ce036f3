"""A PyTensor graph as instructions for the interpreter, so that a new graph needs no compiling.

The graph is evaluated once in Python, which gives every shape and all that the data alone decide. Other
values get places in the memory. Indexing, joining and reshaping are applied to those places, at no cost.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, subtensor
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import All, Dot, Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from jsdm.sampling.compiled_ops import compiled_op
from jsdm.sampling.instructions import Writer
from jsdm.sampling.interpreter import Operation
from jsdm.sampling.refusals import require_supported

_REARRANGE = (DimShuffle, basic.Split, Reshape, subtensor.Subtensor, subtensor.AdvancedSubtensor)
_PASS_ON = (CheckAndRaise, basic.ScalarFromTensor, basic.TensorFromScalar, SpecifyShape)
_UNREAD = np.empty(0, np.int64)  # for the places of a variable that is wanted only for its shape


@dataclass(frozen=True)
class Value:
    """A variable of the graph."""

    example: Any
    """What it is at the example inputs."""
    places: np.ndarray | None = None
    """Where each of its elements is in the memory. None if it does not depend on the inputs."""


class Program:
    """Instructions, with the table and the starting memory that they need. The inputs begin the memory."""

    def __init__(self, examples: dict[Variable, np.ndarray], data: dict[Variable, np.ndarray]) -> None:
        self._writer = Writer(sum(map(np.size, examples.values())))
        self._addressed: list[Any] = []  # kept alive, since instructions hold their addresses
        self._values, start = {variable: Value(array) for variable, array in data.items()}, 0
        for variable, x in examples.items():
            self._values[variable] = Value(x, start + np.arange(np.size(x)).reshape(np.shape(x)))
            start += np.size(x)

    def add(self, outputs: Sequence[Variable]) -> tuple[np.ndarray, slice]:
        """The further instructions that give these outputs, and where they then lie, flat, in the memory."""
        places = np.concatenate([self._places(each).ravel() for each in self._graph(outputs, self._values)])
        start = self._writer.adjacent(places)
        return self._writer.take(), slice(start, start + places.size)

    def add_independent(self, nodes: Sequence[Apply]) -> tuple[np.ndarray, list[np.ndarray]]:
        """The further instructions for these nodes' inputs, then each node's own, which may run at once."""
        for each in self._graph([variable for node in nodes for variable in node.inputs], self._values):
            if each.places is not None:
                self._writer.adjacent(each.places)
        before, own = self._writer.take(), []
        for node in nodes:
            self._graph(node.outputs, self._values)
            own.append(self._writer.take())
        return before, own

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """The table, and the memory with its constants. No more can then be added."""
        finished = self._writer.finish()
        del self._values, self._writer
        return finished

    def _graph(
        self, outputs: Sequence[Variable], known: dict[Variable, Value], wanted: bool = True
    ) -> list[Value]:
        def value(variable: Any) -> Value:
            return known[variable] if variable in known else Value(variable.data)

        done = [variable for variable, each in known.items() if each.places is not _UNREAD]
        nodes, read = list(toposort(outputs, blockers=done)), set(outputs if wanted else ())
        for node in reversed(nodes):
            read.update(_read(node, node.inputs) if read.intersection(node.outputs) else ())
        for node in nodes:
            found = self._node(node, list(map(value, node.inputs)), bool(read.intersection(node.outputs)))
            known.update(zip(node.outputs, found, strict=True))
        return list(map(value, outputs))

    def _node(self, node: Apply, inputs: list[Value], read: bool) -> list[Value]:
        op = node.op
        if isinstance(op, OpFromGraph):
            return self._graph(op.inner_outputs, dict(zip(op.inner_inputs, inputs, strict=True)), read)
        require_supported(node, [each.places is not None for each in inputs])
        examples = _perform(node, [each.example for each in inputs])
        if all(each.places is None for each in _read(node, inputs)):
            return list(map(Value, examples))
        if not read:
            return [Value(example, _UNREAD) for example in examples]
        places = self._interpreted(node, inputs, np.shape(examples[0]))
        return list(map(Value, examples, places or self._called(node, inputs, examples)))

    def _interpreted(self, node: Apply, inputs: list[Value], dims: tuple[int, ...]) -> list[Any] | None:
        """The places of a node's outputs, or None if the interpreter lacks its Op."""
        op, (first, *rest) = node.op, inputs

        def fixed(values: list[Value]) -> bool:
            return all(each.places is None for each in values)

        if isinstance(op, _PASS_ON):
            return [first.places]
        if isinstance(op, _REARRANGE) and fixed(rest):
            found = _perform(node, [first.places, *(each.example for each in rest)])
            # Gathered now, or it would be by every later operation, with all that it is joined to.
            return (
                list(map(self._writer.laid_out, found))
                if isinstance(op, subtensor.AdvancedSubtensor)
                else found
            )
        if isinstance(op, basic.Alloc) and fixed(rest):
            return [self._places(first, dims)]
        if isinstance(op, basic.MakeVector):
            return [np.array(list(map(self._places, inputs)))]
        if isinstance(op, basic.Join):
            return [np.concatenate(list(map(self._places, inputs)), op.axis)]
        if isinstance(op, subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor) and fixed(inputs[2:]):
            return None if getattr(op, "ignore_duplicates", False) else [self._updated(op, *inputs)]
        if isinstance(op, Sum):
            return [self._writer.summed(self._places(first), op.axis, dims)]
        if isinstance(op, All) and node.inputs[0].dtype == "bool":
            count = Value(np.size(first.example) // max(math.prod(dims), 1))
            true = self._writer.summed(self._places(first), op.axis, dims)
            return [self._writer.each(Operation.EQ, true, self._places(count, dims))]
        if isinstance(op, Dot) and node.outputs[0].dtype == "float64":
            return [self._writer.product(self._places(first), self._places(rest[0]))]
        if isinstance(op, Elemwise) and not node.outputs[0].dtype.startswith(("int", "uint")):
            places = self._elementwise(op.scalar_op, inputs, dims)
            if places is not None and op.scalar_op == ps.add and node.outputs[0].dtype == "bool":  # an "or"
                places = self._writer.each(Operation.LT, self._places(Value(0), dims), places)
            return None if places is None else [places]
        return None

    def _elementwise(self, op: Any, inputs: list[Value], dims: tuple[int, ...]) -> np.ndarray | None:
        def always(value: Value, number: float) -> bool:
            return value.places is None and bool(np.all(value.example == number))

        name = type(op).__name__.upper()
        if name in ("SECOND", "IDENTITY") or (name == "CAST" and op.o_type != ps.bool):
            return self._places(inputs[-1], dims)
        if name == "SQR" or (name == "POW" and always(inputs[1], 2)):
            name, inputs = "MUL", [inputs[0]] * 2
        elif name == "NEG":
            name, inputs = "MUL", [*inputs, Value(-1.0)]
        elif name in ("GT", "GE"):
            name, inputs = name.replace("G", "L"), inputs[::-1]
        elif name == "AND":
            name = "MUL"
        elif name == "TRUEDIV" and inputs[1].places is None:
            with np.errstate(all="ignore"):
                name, inputs = "MUL", [inputs[0], Value(1 / np.asarray(inputs[1].example, float))]
        if name in ("ADD", "MUL"):
            terms = [x for x in inputs if not always(x, 0 if name == "ADD" else 1)]
            # A product's terms keep their own shapes, and the small ones come first.
            places = sorted((self._places(x, dims if name == "ADD" else None) for x in terms), key=np.size)
            return np.broadcast_to(reduce(partial(self._writer.each, Operation[name]), places), dims)
        if name in Operation.__members__:
            return self._writer.each(Operation[name], *(self._places(each, dims) for each in inputs))
        return None

    def _updated(self, op: Any, whole: Value, part: Value, *indices: Value) -> np.ndarray:
        where = tuple(subtensor.unflatten_index_variables([each.example for each in indices], op.idx_list))
        places = self._places(whole).copy()
        parts = self._places(part, np.shape(places[where]))
        if op.set_instead_of_inc:
            places[where] = parts
            return places
        return self._writer.increased(places, where, parts)

    def _called(self, node: Apply, inputs: list[Value], examples: list[Any]) -> list[np.ndarray]:
        entries, stored_as = [], []
        for variable, each in zip(node.inputs, inputs, strict=True):
            if each.places is None:
                array = np.asarray(each.example, variable.dtype, order="C")
                self._addressed.append(array)
                entries += [0, array.ctypes.data, *array.shape]
                stored_as.append(array.dtype)
            else:
                entries += [1, 8 * self._writer.adjacent(each.places), *each.places.shape]
                stored_as.append(np.dtype(float))
        self._addressed.append(function := compiled_op(node, stored_as))
        return self._writer.call(function.address, entries, list(map(np.shape, examples)))

    def _places(self, value: Value, dims: tuple[int, ...] | None = None) -> np.ndarray:
        """A value's places, broadcast to any `dims`. A constant is given some."""
        dims = np.shape(value.example) if dims is None else dims
        if value.places is not None:
            return np.broadcast_to(value.places, dims)
        return self._writer.constant(value.example, dims)


def _read[T](node: Apply, inputs: Sequence[T]) -> Sequence[T]:
    """Those of a node's inputs whose values matter, and not only their shapes."""
    if isinstance(node.op, Shape | Shape_i):
        return ()
    if isinstance(node.op, _PASS_ON):
        return inputs[:1]
    return inputs[1:] if isinstance(node.op, Elemwise) and node.op.scalar_op == ps.second else inputs


def _perform(node: Apply, inputs: list[Any]) -> list[Any]:
    """A node's outputs, computed in Python."""
    if isinstance(node.op, Elemwise) and node.op.scalar_op == ps.add:  # PyTensor refuses over 32 terms
        return [np.asarray(sum(inputs), node.outputs[0].dtype)]
    outputs: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.prepare_node(node, None, None, "py")
    with np.errstate(all="ignore"):
        node.op.perform(node, [None if each is None else np.asarray(each) for each in inputs], outputs)
    return [cell[0] for cell in outputs]
