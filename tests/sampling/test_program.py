"""The interpreter beside PyTensor's own evaluation in Python."""

from collections import Counter

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort
from scipy.sparse import csr_matrix
from stated import small_survey

import jsdm
from benchmarks.pairs.communities import CASES
from jsdm.sampling import compiled_ops
from jsdm.sampling.density import Density, _graphs
from jsdm.sampling.interpreter import Operation, execute
from jsdm.sampling.program import Program

GRAPHS = {
    "arithmetic": lambda x, v: (x - v) * x / (2 + v**2) - x.T.T**3 + 1 * v + 0,
    "functions": lambda x, v: pt.sqrt(pt.exp(x)) + pt.log1p(x**2) * pt.arcsinh(v) + pt.log(pt.sigmoid(x)),
    "far_softplus": lambda x, v: pt.softplus(900 * x),
    "comparisons": lambda x, v: pt.where((x > v) & (x <= 1), x, -v) + (x >= 0) * x + pt.eq(x, x) + (x < v),
    "all": lambda x, v: pt.where(pt.all(x > -2, axis=1), 1, 2) * x.sum(1) + pt.all(x > 0),
    "sums": lambda x, v: (
        x.sum(0) * x.sum() + x.sum(1, keepdims=True) + (x[None] * v[:2, None, None]).sum((0, 2))[:, None]
    ),
    "products": lambda x, v: (
        (x @ x.T).sum() + (x.T @ x) * (x.T @ np.ones((3, 70))) + v @ v + (x.T @ (x @ x.T).T).sum()
    ),
    "empty": lambda x, v: (
        pt.concatenate([x[:0], x]).sum(0) + x[:0].sum(0) + pt.dot(x[:0].T, x[:0]).sum(0) + v
    ),
    "repeated_indices": lambda x, v: x[:, [0, 5, 5, 69]] * v[::-1][:4] + x[1, 3],
    "updates": lambda x, v: x[[0, 0, 2], [1, 1, 4]].inc(v[:3])[1].set(v**2)[:, 2:4].inc(v[0]) ** 2,
    "joins": lambda x, v: (
        pt.concatenate([x, v[None], np.ones((1, 70))]).reshape((10, 35))[::2] * pt.stack([v[0], 2.0]).sum()
    ),
    "shapes_known_in_part": lambda x, v: pt.specify_shape(x, (3, None)) * v + np.eye(3) @ x,
    "sums_of_booleans": lambda x, v: ((x > 0) + (x > -1)) * v,
    "updates_that_ignore_duplicates": lambda x, v: v[[0, 0]].inc(x[0, :2], ignore_duplicates=True),
    "rows_and_columns": lambda x, v: (
        (x[:, 0, None] * v * 3 + pt.concatenate([x[1:], v[None]]) / np.arange(1, 71)).T * x.T
    ),
    "ops_that_are_compiled": lambda x, v: pt.tanh(x) + v,
}


@pytest.mark.parametrize("name", GRAPHS)
def test_values_and_gradients_are_pytensors(name):
    inputs, rng = [pt.matrix("x"), pt.vector("v")], np.random.default_rng(0)
    value = GRAPHS[name](*inputs)
    outputs = [value, *pytensor.grad((value * value).sum(), inputs, disconnected_inputs="ignore")]
    outputs = rewrite_graph(outputs, include=["canonicalize"]) if name == "products" else outputs  # to Dot
    program = Program({inputs[0]: rng.normal(size=(3, 70)), inputs[1]: rng.normal(size=70)}, {})
    instructions, where = program.add(outputs)
    table, memory = program.finish()
    plain = pytensor.function(inputs, outputs, mode=pytensor.Mode("py", None), on_unused_input="ignore")
    for _ in range(2):  # nothing may be left over from the example, or from the run before
        memory[:280] = flat = rng.normal(size=280)
        assert execute(instructions, table, memory)
        expected = np.concatenate([np.ravel(each) for each in plain(flat[:210].reshape(3, 70), flat[210:])])
        np.testing.assert_allclose(memory[where], expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", ["exp", "arcsinh"])
@pytest.mark.parametrize("largest", [499, 705, 1e300, np.inf, np.nan])
def test_vectorised_functions_keep_every_digit(name, largest):
    x, sizes = pt.vector("x"), np.r_[0, np.geomspace(1e-300, 1e-3, 20), np.geomspace(1e-3, 400, 200), largest]
    values = np.r_[sizes, -sizes]
    program = Program({x: np.zeros(values.size)}, {})
    instructions, where = program.add([getattr(pt, name)(x)])
    table, memory = program.finish()
    memory[: values.size] = values
    assert execute(instructions, table, memory)
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(memory[where], getattr(np, name)(values), rtol=2e-15)


def test_what_gives_only_a_shape_is_not_computed_until_its_values_are_wanted():
    x = pt.vector("x")
    bent = pt.exp(x)
    program = Program({x: np.zeros(3)}, {})
    (first, _), (second, where) = program.add([pt.ones_like(bent) * x * bent.shape[0]]), program.add([bent])
    table, memory = program.finish()
    assert Operation.EXP not in first[:, 0]
    memory[:3] = 1, 2, 3
    assert execute(np.r_[first, second], table, memory)
    np.testing.assert_allclose(memory[where], np.exp([1, 2, 3]), rtol=1e-15)


def test_a_parameter_out_of_bounds_has_no_density():
    with pm.Model() as model:
        pm.Normal("measured", 0, 1 + pm.Normal("excess"), observed=0.5)
    density = Density(model)
    assert np.isfinite(density.at(np.array([-0.5])).log_density)
    assert density.at(np.array([-2.0])).log_density == -np.inf


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        (lambda x: x[x > 0], "shape depends on the variables"),
        (lambda x: x[: pt.argmax(x)], "shape depends on the variables"),
        (lambda x: x.sum() * pt.arange((x > 0).sum()), "shape depends on the variables"),
        (lambda x: pytensor.ifelse(x[0] > 0, x**2, x**3), "ifelse"),
        (lambda x: pm.logp(pm.CAR.dist(np.zeros(2), csr_matrix(1 - np.eye(2)), 0.5, 1), x), "sparse matrix"),
    ],
)
def test_what_cannot_be_evaluated_is_refused_by_name(term, cause):
    with pm.Model() as model:
        pm.Potential("term", term(pm.Normal("x", shape=2)).sum())
    with pytest.raises(jsdm.InputError, match=cause):
        Density(model)


def test_a_transform_may_change_the_shape_of_a_matrix():
    with pm.Model(coords={"year": range(3), "method": range(2)}) as model:
        pm.ZeroSumNormal("interaction", n_zerosum_axes=2, dims=("year", "method"))
    point = Density(model).at(np.array([0.5, -1.0]))
    np.testing.assert_allclose(point.gradient, [-0.5, 1.0])
    np.testing.assert_allclose(point.values.reshape(3, 2).sum(0), 0, atol=1e-12)


def test_the_values_at_a_trajectorys_end_repeat_none_of_its_work():
    model = jsdm.Model(small_survey(), "~ elevation").to_pymc()
    density = Density(model)
    assert Operation.CALL not in density._to_results[:, 0]
    point = density.at(density.start(np.random.default_rng(0)))
    plain = pytensor.function(
        model.value_vars, model.replace_rvs_by_values(model.free_RVs), mode=pytensor.Mode("py", None)
    )
    expected = plain(*density.positions.split(point.position).values())
    np.testing.assert_allclose(point.values, np.concatenate(list(map(np.ravel, expected))), atol=1e-5)


def test_each_map_of_a_default_model_is_differentiated_once():
    model = jsdm.Model(CASES["spatial_pairs"](np.random.default_rng(0)).survey, "~ wet").to_pymc()
    paths = Counter(getattr(node.op, "path", "") for node in toposort(_graphs(model)[0].gradient))
    for path, count in {"centring.loadings": 4, "centring.coefficients": 1, "field.field": 2}.items():
        assert paths[f"jsdm.model.{path}_back"] == paths[f"jsdm.model.{path}"] == count


def test_another_survey_with_other_effects_compiles_nothing():
    Density(jsdm.Model(small_survey(), "~ elevation").to_pymc())
    before = set(compiled_ops._LOADED)
    Density(
        jsdm.Model(small_survey(25, 9), "~ habitat + rain", [jsdm.Patches(), jsdm.Group("habitat")]).to_pymc()
    )
    assert set(compiled_ops._LOADED) == before
