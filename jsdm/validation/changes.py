"""Whether any pair's association changes along a covariate, or across space, more than the model says.

In the survey and in each replicate, each species is fitted alone, by a probit regression on the formula and
on a cubic in every covariate. So a curved response that the model takes for straight leaves nothing in the
residuals. Their products give a score for each pair's change, which its own replicates standardise.
"""

import keyword
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import log_ndtr, ndtri, ndtri_exp

from jsdm.model.change_scores import change_scores, combined, orthonormal
from jsdm.model.effects import Effect
from jsdm.model.effects.curves import new_patterns, with_powers
from jsdm.numerics import bits
from jsdm.numerics.normal import normal_cdf
from jsdm.posterior.batches import in_batches
from jsdm.posterior.contrasts import SPACE
from jsdm.posterior.summary import summarise
from jsdm.validation.discrepancies import Discrepancy, Statistics
from jsdm.validation.envelope import labelled, pvalues
from jsdm.validation.replicates import Replicate

LEVEL = 0.03
"""The p-value at or below which a change is flagged. One pair's change is hard to see, so it is higher."""

_MOST_SPECIES, _LEAST_RECORDS = 80, 10  # of presences, and of absences
_MOST_LEVELS = 12
_OWN_SHARE = 0.25  # of the level, which goes to the pairs that have a factor of their own
_STEPS, _REPLICATE_STEPS = 8, 3  # of Newton's method
_SPARSE = 4  # records for each column, below which a species' curvature differs between replicates
_LEAST_SHARE = 0.02  # of the sites
_PRIOR_PRECISION, _FARTHEST = 2.0, 4.5


class Changes(Discrepancy):
    """Along each covariate and across space, the highest score of any pair's change, or of all together."""

    of_residuals = True

    @staticmethod
    def keeps(effect: Effect) -> bool:
        # Fresh fields would coincide in one place and not in another, which hides a change within sites.
        return effect.part_of_known

    @property
    def applies(self) -> bool:
        return len(self._species) > 1 and bool(self._directions)

    @cached_property
    def _species(self) -> np.ndarray:
        """Those with most to say. A pair of rare species cannot show a change."""
        present = self.records.present.sum(0)
        fewer = np.minimum(present, self.records.surveyed.sum(0) - present)
        order = np.argsort(-fewer, kind="stable")[:_MOST_SPECIES]
        return np.sort(order[fewer[order] >= max(_LEAST_RECORDS, _LEAST_SHARE * len(self.records.present))])

    @cached_property
    def _directions(self) -> dict[str, tuple[list[str], np.ndarray]]:
        """By name: how a formula writes it, and its columns (site, column)."""
        model, found = self.specification, {}
        sites, place = model.survey.sites, model.survey.coordinates
        located = place is not None and sites[list(place.columns)].notna().all(axis=None)
        for design in model.designs:
            for name in design.covariates:
                if name in design.levels and len(design.levels[name]) <= _MOST_LEVELS:
                    term = f"C({_quoted(name)})" if sites[name].dtype.kind in "iuf" else _quoted(name)
                    found[name] = [term], pd.get_dummies(sites[name]).to_numpy(float)
                elif name not in design.levels and not (place and located and name in place.columns):
                    # Ranks, so that a few extreme sites do not decide.
                    found[name] = [_quoted(name)], sites[[name]].rank().to_numpy()
        if place and located:
            points = orthonormal(place.points(sites))[:, :2]
            found[SPACE] = [_quoted(name) for name in place.columns if sites[name].nunique() > 1], points
        found = {name: (terms, orthonormal(columns)) for name, (terms, columns) in found.items()}
        return {name: each for name, each in found.items() if each[1].size}

    @cached_property
    def _design(self) -> np.ndarray:
        """(site, column), orthonormal."""
        design, terms = self.specification.design.matrix, np.hstack([x for _, x in self._directions.values()])
        columns = with_powers(design, terms, np.array([-np.inf, np.inf]))
        whole = np.c_[design, columns @ new_patterns(columns, design.shape[1])]
        return np.c_[np.ones(len(whole)), orthonormal(whole)].astype(np.float32)

    def measure(self, replicate: Replicate, rng: np.random.Generator) -> np.ndarray:
        return bits.pack(replicate.present[:, self._species])

    def judge(self, measured: np.ndarray) -> Statistics:
        present, surveyed = (cells[:, self._species] for cells in self.records)
        copies = [bits.unpack(each, len(present)) for each in measured[:: len(measured) // 50]]
        # Replicates differ from their average by chance alone, so its fit is a start for them all.
        typical = _Probit(self._design, np.mean(copies, axis=0, dtype=np.float32), surveyed)
        first, second = np.triu_indices(len(self._species), 1)
        columns = [each for _, each in self._directions.values()]
        terms = np.hstack(columns).astype(np.float32)

        def scores(residuals: tuple[np.ndarray, ...]) -> np.ndarray:
            score, information, means = residuals
            return change_scores(score, information, terms, means).z[:, first, second]

        def replicated(one: slice) -> np.ndarray:
            return scores(typical.refitted(bits.unpack(measured[one.start], len(present))))

        found = [scores(_Probit(self._design, present, surveyed).residuals)]
        found += in_batches(
            replicated,
            len(measured),
            1,
            "Checking changes",
            unit="replicate",
            cores=self.cores,
            progress=self.progress,
        )
        z = np.array(found)
        # The survey is in the pool, so that it is treated just as a replicate is.
        z -= z.mean(0)
        z /= np.maximum(z.std(0), 0.7)
        parts = np.split(z.swapaxes(0, 1), np.cumsum([each.shape[1] for each in columns])[:-1])
        return {"changes": self._judged(map(combined, parts), first, second)}

    def _with_own_factor(self, names: pd.Index) -> np.ndarray:
        """(species, species): the pairs that users will map, so they need not stand out among all the rest.

        A pair's average association, for which it was chosen, is nearly independent of its score here.
        """
        found = np.zeros((len(names), len(names)), bool)
        for effect in self.specification.effects:
            for members in map(names.isin, effect.own_sets):
                found |= np.outer(members, members)
        return found

    def _judged(self, by_direction: "map[np.ndarray]", first: np.ndarray, second: np.ndarray) -> xr.Dataset:
        """From each direction's scores (survey, pair), the real survey first."""
        names, strongest, pairs = self.specification.survey.occurrences.columns[self._species], [], []
        own = self._with_own_factor(names)[first, second]
        weight = max(_OWN_SHARE / (1 - _OWN_SHARE) * (~own).sum() / max(own.sum(), 1), 1)
        for scores in by_direction:
            pooled = scores.mean(1)
            scores[:, own] = -ndtri_exp(log_ndtr(-scores[:, own]) - np.log(weight))
            together = (pooled - pooled.mean()) / max(pooled.std(), 1e-9)
            strongest.append(np.maximum(scores.max(1), together))
            at = scores[0].argmax()
            pairs.append((names[first[at]], names[second[at]], together[0] > scores[0, at]))
        values, (species_a, species_b, many) = np.array(strongest, float), zip(*pairs, strict=True)
        observed, replicated = values[:, 0], values[:, 1:]
        score, pvalue = (observed - replicated.mean(1)) / replicated.std(1), pvalues(observed, values.max(0))
        coords = {
            "along": np.array(list(self._directions), object),
            "terms": (
                "along",
                np.array([" + ".join(terms) for terms, _ in self._directions.values()], object),
            ),
        }
        judged = labelled(
            "along", observed, summarise(replicated.copy(), self.ci_prob), score, pvalue, coords
        )
        return judged.assign(
            flagged=judged["pvalue"] <= LEVEL + 1e-12,
            species_a=("along", np.array(species_a, object)),
            species_b=("along", np.array(species_b, object)),
            many=("along", np.array(many)),
        )


class _Probit:
    """Each species' probit regression, under a weak prior. The `records` (site, species) may be shares."""

    def __init__(self, design: np.ndarray, records: np.ndarray, surveyed: np.ndarray) -> None:
        self._design, self._surveyed = design, surveyed
        self._prior = np.r_[0.01, np.full(design.shape[1] - 1, _PRIOR_PRECISION)]
        self._coefficients = np.zeros((records.shape[1], design.shape[1]))
        self._coefficients[:, 0] = ndtri((records.sum(0) + 0.5) / (surveyed.sum(0) + 1))
        self._covariance = np.empty((records.shape[1], design.shape[1], design.shape[1]))
        for _ in range(_STEPS):
            self._coefficients = self._stepped(
                self._coefficients, records, self._covariance, np.arange(records.shape[1])
            )
        self.residuals, present = self._at(self._coefficients, records), records.sum(0)
        self._sparse = np.flatnonzero(
            np.minimum(present, surveyed.sum(0) - present) < _SPARSE * design.shape[1]
        )

    def refitted(self, records: np.ndarray) -> tuple[np.ndarray, ...]:
        """The `residuals` of other records, which are much like these."""
        coefficients, covariance = self._coefficients, self._covariance.copy()
        for step in range(_REPLICATE_STEPS):
            coefficients = self._stepped(
                coefficients, records, covariance, self._sparse if step else self._sparse[:0]
            )
        return self._at(coefficients, records)

    def _stepped(
        self, coefficients: np.ndarray, records: np.ndarray, covariance: np.ndarray, renewed: np.ndarray
    ) -> np.ndarray:
        """One step on, for which the `covariance` of the `renewed` species is worked out again in place."""
        score, information, _ = self._at(coefficients, records)
        for species in renewed:
            curvature = (self._design.T * information[:, species]) @ self._design
            covariance[species] = np.linalg.inv(curvature + np.diag(self._prior))
        step = np.matvec(covariance, score.T @ self._design - self._prior * coefficients)
        return coefficients + step / np.maximum(np.linalg.norm(step, axis=1, keepdims=True), 1)

    def _at(self, coefficients: np.ndarray, records: np.ndarray) -> tuple[np.ndarray, ...]:
        """The generalised residuals, their expected information, and the latent means."""
        means = np.clip(self._design @ coefficients.T.astype(np.float32), -_FARTHEST, _FARTHEST)
        chances = normal_cdf(means).astype(np.float32)
        density = np.exp(means**2 / -2) * np.float32(1 / np.sqrt(2 * np.pi))
        weight = self._surveyed * density / (chances * (1 - chances))
        return (records - chances) * weight, density * weight, means


def _quoted(name: str) -> str:
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"
