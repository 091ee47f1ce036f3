"""A PyMC model as functions of flat vectors.

Nothing is compiled for a model as a whole: see `program`. This leans on semi-private parts of PyTensor, whose
version is therefore bounded.
"""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.graph import Constant
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort

from jsdm.ops import FusedLikelihood, Reparameterisation
from jsdm.sampling import interpreter
from jsdm.sampling.flat import Flat
from jsdm.sampling.program import Program

_REWRITES = ("canonicalize", "stabilize", "local_check_parameter_to_ninf_switch")
_REWRITTEN: dict[tuple, "_Graphs"] = {}


@dataclass(frozen=True)
class Point:
    """A position in the sampler's coordinates, with all that the model says of it."""

    position: np.ndarray
    gradient: np.ndarray
    values: np.ndarray
    """The model's variables, flat."""
    log_density: float
    """Of the position."""
    log_posterior: float
    """Of the values: the same, without the Jacobian."""


@dataclass(frozen=True)
class _Graphs:
    """A model's graphs, rewritten. They serve every model of the same structure, given its own data."""

    inputs: list[Any]
    """The transformed variables, then the variables themselves."""
    data: list[Any]
    gradient: list[Any]
    results: list[Any]
    """The variables, then the log density and the log posterior."""
    back: list[Any]
    """The transformed variables, from the variables themselves."""


class _Memories:
    """Copies of a program's memory, as many as are in use at once. Those of a national survey are large."""

    def __init__(self, memory: np.ndarray) -> None:
        self._memory, self._idle = memory, list[np.ndarray]()

    @contextmanager
    def one(self) -> Iterator[np.ndarray]:
        try:
            own = self._idle.pop()
        except IndexError:
            room = np.empty(len(self._memory) + 8)
            own = room[-room.ctypes.data % 64 // 8 :][: len(self._memory)]  # from the start of a cache line
            own[:] = self._memory
        yield own
        self._idle.append(own)  # not after an error, when other threads may still be at work in it


class Density:
    """A model's log density and gradient, and the way back from its variables to a position.

    The GIL is released while they are computed.

    Attributes
    ----------
    positions, values : Flat
        Where each variable lies in a position, and among the values.
    pool : Executor or None
        Its idle threads help along a trajectory with the likelihood's `sections`, which changes no result.
    """

    def __init__(self, model: pm.Model) -> None:
        self.positions, self.values = Flat.of(model, transformed=True), Flat.of(model)
        self._starts = [getattr(variable.tag, "start", None) for variable in model.free_RVs]
        self.pool: Executor | None = None
        graphs, own_data = _graphs(model)
        self._data = {own: own.get_value(borrow=True) for own in own_data}
        data = dict(zip(graphs.data, self._data.values(), strict=True))
        count, origin = len(model.free_RVs), np.zeros(self.positions.size)

        examples = zip(graphs.inputs[:count], self.positions.split(origin).values(), strict=True)
        self._forward = Program(dict(examples), data)
        sections = [node for node in toposort(graphs.gradient) if isinstance(node.op, FusedLikelihood)]
        self._before, self._sections = self._forward.add_independent(sections)
        self._after, self._gradient = self._forward.add(graphs.gradient)
        self._to_gradient = np.concatenate([self._before, *self._sections, self._after])
        self._to_results, self._results = self._forward.add(graphs.results)
        self._table, memory = self._forward.finish()
        self._memory = _Memories(memory)

        values = self.values.split(self.at(origin).values).values()
        self._back = Program(dict(zip(graphs.inputs[count:], values, strict=True)), data)
        self._to_position, self._position = self._back.add(graphs.back)
        self._back_table, memory = self._back.finish()
        self._back_memory = _Memories(memory)

    @property
    def outdated(self) -> bool:
        """Whether the model has been given other data since, as by `pm.set_data`."""
        return any(own.get_value(borrow=True) is not array for own, array in self._data.items())

    def at(self, position: np.ndarray) -> Point:
        """Evaluate the model."""
        with self._memory.one() as memory:
            memory[: len(position)] = position
            return self._point(memory, interpreter.execute(self._to_gradient, self._table, memory))

    def integrate(
        self, start: Point, momentum: np.ndarray, steps: np.ndarray, kicks: np.ndarray, drifts: np.ndarray
    ) -> Point:
        """In turn, kick the `momentum` in place and let the position drift, by each coordinate's step."""
        with self._memory.one() as memory:
            memory[: len(momentum)], memory[self._gradient] = start.position, start.gradient
            state = self._table, memory, memory[self._gradient], momentum, steps
            if self.pool is None or len(self._sections) < 2:
                return self._point(memory, interpreter.integrate(self._to_gradient, *state, kicks, drifts))
            sound = all(
                interpreter.integrate(self._before, *state, kick, drift)
                and self._share_sections(self.pool, memory)
                and interpreter.execute(self._after, self._table, memory)
                for kick, drift in zip(kicks[:, None], drifts[:, None], strict=True)
            )
            return self._point(memory, sound)

    def _share_sections(self, pool: Executor, memory: np.ndarray) -> bool:
        """Offer the sections to the pool. From the last back, do those that no other thread has begun."""
        tasks = [partial(interpreter.execute, each, self._table, memory) for each in self._sections]
        offers = [(pool.submit(task), task) for task in tasks[1:]]
        done = [tasks[0](), *(task() for offer, task in reversed(offers) if offer.cancel())]
        return all([*done, *(offer.result() for offer, _ in offers if not offer.cancelled())])

    def _point(self, memory: np.ndarray, sound: bool) -> Point:
        sound = sound and interpreter.execute(self._to_results, self._table, memory)
        position, results = memory[: self.positions.size].copy(), memory[self._results].copy()
        log_density, log_posterior = results[-2:].tolist() if sound else (np.nan, np.nan)
        return Point(position, memory[self._gradient].copy(), results[:-2], log_density, log_posterior)

    def locate(self, values: np.ndarray) -> np.ndarray:
        """The position at which the model's variables have these values."""
        with self._back_memory.one() as memory:
            memory[: len(values)] = values
            sound = interpreter.execute(self._to_position, self._back_table, memory)
            return memory[self._position].copy() if sound else np.full(self.positions.size, np.nan)

    def start(self, rng: np.random.Generator) -> np.ndarray:
        """A dispersed position: near a variable's `starting_at` if it has one, otherwise standard normal."""
        position = rng.standard_normal(self.positions.size)
        for start, part in zip(self._starts, self.positions.split(position).values(), strict=True):
            if start is not None:
                part[...] = start + rng.uniform(-0.5, 0.5, part.shape)
        return position


def _graphs(model: pm.Model) -> tuple[_Graphs, list[Any]]:
    """The model's graphs, and its own data in the order of theirs."""
    given = {variable: variable.type(variable.name) for variable in model.free_RVs}
    forward = [model.logp(), model.logp(jacobian=False), *model.replace_rvs_by_values(list(given))]
    back = graph_replace([_transformed(model, variable) for variable in given], given)
    inputs, count = [*model.value_vars, *given.values()], len(given)
    structure, data = _structure(inputs, [*forward, *back])
    if structure not in _REWRITTEN:
        # Merged before the gradient is taken, so that a function called twice is differentiated once.
        density, posterior, *values = rewrite_pregrad(forward)
        values = _from_the_density(values, density, model.value_vars)
        outputs = [*pytensor.grad(density, model.value_vars), *values, density, posterior, *back]
        # Copies stand for the data, or the first survey's would stay in memory.
        copies = {each: each.type() for each in data}
        outputs = rewrite_graph(graph_replace(outputs, copies, strict=False), include=_REWRITES)
        parts = outputs[:count], outputs[count:-count], outputs[-count:]
        _REWRITTEN[structure] = _Graphs(inputs, list(copies.values()), *parts)
    return _REWRITTEN[structure], data


def _from_the_density(values: list[Any], density: Any, raw: list[Any]) -> list[Any]:
    """The values, with each map from raw coordinates taken from the density, which has computed it already.

    PyMC arranges the maps' parameters differently in the two graphs, so PyTensor cannot merge them.
    """

    def maps(outputs: list[Any]) -> list[Any]:
        found = (node for node in toposort(outputs) if isinstance(node.op, Reparameterisation))
        return [node for node in found if node.inputs[0] in raw]

    known = {node.inputs[0]: node.outputs[0] for node in maps([density])}
    same = {node.outputs[0]: known[node.inputs[0]] for node in maps(values)}
    return graph_replace(values, {old: new for old, new in same.items() if old is not new}, strict=False)


def _transformed(model: pm.Model, variable: Any) -> Any:
    transform = model.rvs_to_transforms[variable]
    return transform.forward(variable, *variable.owner.inputs) if transform else variable


def _structure(inputs: list[Any], outputs: list[Any]) -> tuple[tuple, list[Any]]:
    """A key that two graphs share only if they compute the same from their data; and this graph's data."""
    numbers = {variable: at for at, variable in enumerate(inputs)}
    steps: list[Any] = [variable.type for variable in inputs]
    data = []

    def number(variable: Any) -> int:
        if variable not in numbers:
            numbers[variable] = len(numbers)
            steps.append(variable.signature() if isinstance(variable, Constant) else variable.type)
            if isinstance(variable, SharedVariable):
                data.append(variable)
        return numbers[variable]

    for node in toposort(outputs):
        steps.append((node.op, *map(number, node.inputs), *map(number, node.outputs)))
    steps.append(tuple(map(number, outputs)))
    return tuple(steps), data
