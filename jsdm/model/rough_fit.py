"""A rough, instant fit of a family's own parameters, for the pilot to work at.

Each species is fitted without effects, by Newton steps whose curvature is the sum of the records' squared
scores (Berndt, Hall, Hall and Hausman 1974). Scores are differences, so any family will do.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from jsdm.families.base import Family, Residuals
from jsdm.survey import Survey

_MOST_SITES, _MOST_STEPS = 1_000, 40
_DIFFERENCE, _REACHES, _CONVERGED = 1e-4, (0.15, 1.0, 3.0), 0.05
_OUTLYING = 2.0
_INTERCEPT_SD, _SLOPE_SD = 5.0, 0.7


class RoughFit:
    """A family at rough values of its parameters. Each dict holds an array (part, species) by name.

    Attributes
    ----------
    estimate : dict
        On the scale on which they are normal.
    information : dict
        What the records say of each, given the later ones, with the intercept and the earlier ones free.
        In a family that misses species, it is given all of those.
    slopes : dict
        How far the intercept moves with each; or in such a family, each with the intercept.
    coefficients, term_covariance : ndarray (term, species) and (term, term)
        The species' coefficients, and the covariance of the terms between sites.
    """

    def __init__(self, design: np.ndarray, survey: Survey, family: Family) -> None:
        self.family, self._parameters = family, list[np.ndarray]()
        self.estimate: dict[str, np.ndarray] = {}
        self._kept: np.ndarray | float = 1.0
        if not family.parameters:
            return
        surveyed = np.flatnonzero(survey.occurrences.notna().any(axis=1))
        some = surveyed[np.linspace(0, len(surveyed) - 1, min(len(surveyed), _MOST_SITES)).astype(int)]
        found, curvature, prior = _maximise(design[some], survey.some_sites(some), family)
        curvature *= len(surveyed) / max(len(some), 1)
        own = np.r_[0, design.shape[1] : len(found)]
        order = _intercept_last if family.unseen else _intercept_first
        information, slopes, self._kept = order(curvature[:, own[:, None], own], prior[own])
        self.coefficients, self.estimate = found[: design.shape[1]], _by_name(family, found[own[1:]])
        self.information, self.slopes = _by_name(family, information.clip(1e-9)), _by_name(family, slopes)
        self.term_covariance = np.atleast_2d(np.cov(design.T, bias=True))
        self._parameters = [each[..., 0].T for each in _cell_parameters(family, found[own[1:]], survey)]

    def starting_values(self, records: np.ndarray) -> np.ndarray:
        """A rough latent mean for each species."""
        return self.coefficients[0] if self.estimate else self.family.starting_values(records)

    def residuals(self, records: np.ndarray, mean: np.ndarray, sd: np.ndarray | float = 1.0) -> Residuals:
        """Those of `Family.residuals`, at the rough values, less what parameters that follow take up."""
        score, information = self.family.residuals(records, mean, sd, *self._parameters)
        return Residuals(self._kept * score, self._kept * information)


def _intercept_first(curvature: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The parameters' information and slopes, and the share of the intercept's information that it keeps."""
    root = np.linalg.cholesky(curvature + np.diag(prior), upper=True)
    left = np.einsum("spp->ps", root) ** 2 - prior[:, None]
    return left[1:], -(root[:, 0, 1:] / root[:, 0, :1]).T, np.ones(len(curvature))


def _intercept_last(curvature: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same, where the parameters follow the intercept."""
    alone, between = np.einsum("spp->ps", curvature) + 1e-9, curvature[:, 1:, :1]
    taken = between.mT @ np.linalg.solve(curvature[:, 1:, 1:] + np.diag(prior[1:]), between)
    return alone[1:], -between[..., 0].T / alone[1:], 1 - taken[:, 0, 0] / alone[0]


def _by_name(family: Family, rows: np.ndarray) -> dict[str, np.ndarray]:
    ends = np.cumsum([len(each.parts) for each in family.parameters])
    return {each.name: part for each, part in zip(family.parameters, np.split(rows, ends), strict=False)}


def _cell_parameters(family: Family, rows: np.ndarray, survey: Survey) -> list[np.ndarray]:
    named = _by_name(family, rows[..., None])
    return family.parameters_of(
        {each.name: each.value(named[each.name]) for each in family.parameters}, survey
    )


def _maximise(
    design: np.ndarray, survey: Survey, family: Family
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Coefficients, then parameters (unknown, species); the records' curvature; the priors' precision."""
    records, n_terms = family.records(survey).T, design.shape[1]
    filled, surveyed = np.nan_to_num(records, posinf=np.inf)[..., None], ~np.isnan(records)
    centre, centre_sd, spread = np.hstack([each.hyperparameters for each in family.parameters])
    prior = np.r_[_INTERCEPT_SD, np.full(n_terms - 1, _SLOPE_SD), 1.5 * spread] ** -2
    expected = np.r_[np.zeros(n_terms), centre]
    found = np.tile(expected[:, None], len(records))
    found[0] = ndtri(((records > 0).sum(1) + 0.5) / (surveyed.sum(1) + 1))

    def cells(at: np.ndarray) -> np.ndarray:
        mean, parameters = (
            (design @ at[:n_terms]).T[..., None],
            _cell_parameters(family, at[n_terms:], survey),
        )
        return np.where(surveyed, family.log_probabilities(filled, mean, np.ones(1), *parameters)[..., 0], 0)

    def penalised(at: np.ndarray) -> np.ndarray:
        return np.nan_to_num(cells(at).sum(1), nan=-np.inf) - prior @ (at - expected[:, None]) ** 2 / 2

    for _ in range(_MOST_STEPS):
        scores = _scores(cells, found, design)
        # A record that is z standard deviations out has z² times as much squared score as curvature.
        curvature = (scores / np.maximum(scores[..., :1] ** 2 / _OUTLYING**2, 1)).mT @ scores
        slope = scores.sum(1) - prior * (found.T - expected)
        step = np.linalg.solve(curvature + np.diag(prior), slope[..., None])[..., 0].T
        step /= np.maximum(np.abs(step[1:]).max(0), 1)
        tried = np.array([found + reach * step for reach in (0, *_REACHES)])
        with np.errstate(all="ignore"):
            values = np.array([penalised(each) for each in tried])
        found = np.take_along_axis(tried, values.argmax(0)[None, None], axis=0)[0]
        # The community's mean, from each species by how well it is known.
        known = np.einsum("spp->ps", curvature)[n_terms:]
        weights = 1 / (1 / prior[n_terms:, None] + 1 / (known + 1e-12))
        total = (weights * found[n_terms:]).sum(1) + centre / centre_sd**2
        expected[n_terms:] = total / (weights.sum(1) + centre_sd**-2)
        if (values.max(0) - values[0]).max() < _CONVERGED:
            break
    return found, curvature, prior


def _scores(cells: Callable[[np.ndarray], np.ndarray], at: np.ndarray, design: np.ndarray) -> np.ndarray:
    """(species, site, unknown). Those of the slopes follow from the intercept's."""
    here, moves = cells(at), _DIFFERENCE * np.eye(len(at))[np.r_[0, design.shape[1] : len(at)], :, None]
    slopes = np.stack([cells(at + move) - here for move in moves], axis=-1) / _DIFFERENCE
    return np.concatenate([slopes[..., :1] * design, slopes[..., 1:]], axis=-1)
