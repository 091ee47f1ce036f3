"""The variables and the likelihood of a model whose associations change, as `association` describes it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from jsdm.errors import InputError
from jsdm.families.base import Family, Recorded
from jsdm.model import variables
from jsdm.model.association import TERM
from jsdm.model.effect_variables import Contribution
from jsdm.model.effects import Effect
from jsdm.model.own_factors import TAILS, Members
from jsdm.model.pilot import Pilot
from jsdm.model.priors import CHANGE_LOG_SD, Priors
from jsdm.model.specification import Specification
from jsdm.model.variables import data, stack, starting_at
from jsdm.ops import FusedLikelihood

_FUSED = {
    "jsdm.families.probit.cell_log_likelihood": "jsdm.model.changing_cells.presences",
    "jsdm.families.threshold_cells.cell_log_likelihood": "jsdm.model.changing_cells.amounts",
    "jsdm.families.detection_cells.cell_log_likelihood": "jsdm.model.changing_cells.detections",
}


class Parts(NamedTuple):
    """All that the cells' means and standard deviations are made of. The first term is 1 at every site."""

    fixed: Any
    """(column, site)."""
    factors: Any
    """(factor, site), of the effects that do not change."""
    responses: Any
    """(column, species), to both of those."""
    terms: Any
    """(term, site)."""
    changing: Any
    """(factor, site), of the effects that do."""
    loadings: Any
    """(term × factor, species): at the average site, then their change with each term."""
    own_factors: Any
    """(own factor, site)."""
    strengths: Any
    """(term, strength)."""
    members: Any
    """(4, member): the `factor`, `species`, `strength` and `unsigned` of `Members`."""


_SIGNATURE = "(f,n),(k,n),(c,s),(t,n),(g,n),(l,s),(o,n),(t,r),(q,m)"
_SMOOTH = (1, 2, 4, 5, 6, 7)


def moments(parts: Parts, xp: Any = np) -> tuple[Any, Any]:
    """The latent mean and the noise's standard deviation (site, species), in NumPy or `pytensor.tensor`."""
    n_species, (factor, species, strength, unsigned) = (
        parts.responses.shape[1],
        (parts.members[at] for at in range(4)),
    )
    by_term = parts.loadings.reshape((parts.terms.shape[0], -1))
    loadings = (parts.terms.T @ by_term).reshape((parts.terms.shape[1], -1, n_species))
    average = by_term[0].reshape((-1, n_species))
    stretch = xp.sqrt((1 + (average**2).sum(0)) / (1 + (loadings**2).sum(1)))

    own = parts.terms.T @ parts.strengths[:, strength]
    own = xp.where(unsigned, xp.sqrt(own**2 + 0.25), own)
    of_species = 1.0 * xp.isclose(species[:, None], xp.arange(n_species))
    noise = 1 / xp.sqrt(1 + own**2 @ of_species)
    varying = (parts.changing.T[:, :, None] * loadings).sum(1)
    varying += noise * ((own * parts.own_factors[factor].T) @ of_species)
    return xp.concatenate(
        [parts.fixed, parts.factors]
    ).T @ parts.responses + stretch * varying, stretch * noise


def log_likelihood(family: Family, encoded: Any, parts: Parts, *parameters: Any) -> TensorVariable:
    """The whole survey's. With a family that `changing_cells` knows, it is one compiled function."""
    mean, sd = (each.astype("float32") for each in moments(parts, pt))
    plain = family.cell_log_likelihood(encoded, mean, sd, *parameters)
    node = plain.owner
    if (
        not isinstance(node.op, FusedLikelihood)
        or node.op.path not in _FUSED
        or node.inputs[:2] != [mean, sd]
    ):
        return plain
    smooth = (*_SMOOTH, *(len(parts) + at - 2 for at in node.op.smooth[2:]))
    return FusedLikelihood(_FUSED[node.op.path], smooth)(*parts, *node.inputs[2:])[0]


def occurrences(
    specification: Specification,
    recorded: Recorded,
    pilot: Pilot,
    by_effect: Mapping[Effect, Contribution],
    fixed: TensorVariable,
    responses: TensorVariable,
) -> TensorVariable:
    """The observed records, from each effect's part and the species' `responses` to `fixed` columns."""
    model, association, priors = pm.modelcontext(None), specification.association, specification.priors
    assert association is not None
    random = {effect: part for effect, part in by_effect.items() if not isinstance(part.values, np.ndarray)}
    changing = {effect: part for effect, part in random.items() if effect.name in association.effects}
    constant = [part for effect, part in random.items() if effect not in changing]
    with_sets = next((effect for effect in changing if effect.own_sets), None)
    others = (part for effect, part in random.items() if effect is not with_sets)
    if len(changing) < len(association.effects) or any(
        isinstance(x.noise_share, TensorVariable) for x in others
    ):
        raise InputError(
            "association_formula= needs effects with random factors, and only one of them may take "
            "a share of the noise, with lone pairs and guilds."
        )
    model.add_coord(TERM, association.design.terms[1:])
    terms = data("association_terms", association.design.matrix.T.astype(np.float32))
    n_sites, n_species = model.dim_lengths["site"], model.dim_lengths["species"]

    values = [part.values[: model.dim_lengths[effect.label("factor")]] for effect, part in changing.items()]
    loadings = [_loadings(effect, part, pilot, priors) for effect, part in changing.items()]
    parts = Parts(
        fixed,
        stack([part.values for part in constant], n_sites),
        pt.concatenate([responses, *(part.loadings for part in constant)]),
        terms,
        pt.concatenate(values),
        pt.concatenate(loadings, axis=1).reshape((-1, n_species)),
        *_own(with_sets, specification),
    )
    count, family = len(parts), specification.family
    return variables.observed(
        family,
        recorded,
        lambda encoded, *given: log_likelihood(family, encoded, Parts(*given[:count]), *given[count:]),
        lambda *given: moments(Parts(*given)),
        _SIGNATURE,
        *parts,
    )


def _loadings(effect: Effect, part: Contribution, pilot: Pilot, priors: Priors) -> TensorVariable:
    """(term, factor, species): an effect's loadings, then their changes."""
    model, label = pm.modelcontext(None), effect.label
    n_terms, n_factors = len(model.coords[TERM]), len(model.coords[label("factor")])
    model.add_coord(label("change"), range(n_terms * n_factors))
    log_median = data(label("change_log_median"), np.log(priors.change_scale))
    scale = pm.LogNormal(label("change_scale"), log_median, CHANGE_LOG_SD, dims=TERM)
    term, factor = np.divmod(np.arange(n_terms * n_factors), n_factors)
    multiples = model.named_vars.get(label("species_scales"), pt.ones(model.dim_lengths["species"]))
    changes = variables.loadings(
        label("changes"),
        starting_at(np.log(priors.change_scale), scale)[data(label("change_term"), term)],
        part.variance[data(label("change_factor"), factor)],
        multiples,
        data(label("change_information"), pilot.by_species / 4),
        dims=(label("change"), "species"),
    )
    shape = (-1, model.dim_lengths[label("factor")], model.dim_lengths["species"])
    return pt.concatenate([model[label("loadings")], changes]).reshape(shape)


def _own(effect: Effect | None, specification: Specification) -> tuple[Any, Any, Any]:
    """The last three of the `Parts`."""
    model = pm.modelcontext(None)
    if effect is None:
        none = pt.zeros((0, model.dim_lengths["site"])), pt.zeros((model.dim_lengths[TERM] + 1, 0))
        return *none, data("association_members", np.empty((4, 0), np.int64))
    species = specification.survey.occurrences.columns
    members = Members.of(effect.own_sets, species)
    changes = pm.StudentT(
        effect.label("own_changes"),
        TAILS,
        sigma=data(effect.label("own_change_scale"), specification.priors.own_change_scale),
        dims=(TERM, effect.label("own_strength")),
    )
    return (
        model[effect.label("own_factors")],
        pt.concatenate([model[effect.label("own_strengths")][None], starting_at(0.0, changes)]),
        data("association_members", np.array(members[:4], np.int64)),
    )
