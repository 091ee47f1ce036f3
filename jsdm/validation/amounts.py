"""Discrepancies of records that say more than presence: their zeros, spread and largest values."""

from functools import cached_property

import numpy as np
import xarray as xr
from scipy.special import ndtri

from jsdm.families.base import Residuals
from jsdm.model.effects import Effect
from jsdm.validation.discrepancies import Discrepancy, Statistics
from jsdm.validation.envelope import compared
from jsdm.validation.replicates import Replicate

_RAREST = 1e-6
_FLOOR = 0.1**2  # of the variance of a log, or one stray record of a rare species would be the most extreme


class OfAmounts(Discrepancy):
    """It applies unless the family's records are presences alone."""

    @staticmethod
    def keeps(effect: Effect) -> bool:
        # A fresh field would move a species' amounts by more than any misfit does.
        return effect.part_of_known

    @cached_property
    def _real(self) -> np.ndarray:
        return self.specification.family.records(self.specification.survey)

    @property
    def applies(self) -> bool:
        return not np.array_equal(self._real, self.specification.survey.occurrences, equal_nan=True)


class Amounts(OfAmounts):
    """The share of zeros; and each species' standard deviation over its mean, and its largest record."""

    @cached_property
    def _measured(self) -> np.ndarray:
        """The cells that have an amount, which a presence may lack."""
        return np.isfinite(self._real)

    def _of(self, records: np.ndarray) -> np.ndarray:
        values, count = (
            np.where(self._measured, records, 0).astype(float),
            np.maximum(self._measured.sum(0), 1),
        )
        mean = values.sum(0) / count
        # A species that is nowhere is as uneven as one at a single site.
        ratio = np.divide(np.square(values).sum(0) / count, mean**2, where=mean > 0, out=count.astype(float))
        zeros = ((records == 0) & self.records.surveyed).sum(0)
        return np.array([zeros, np.sqrt(np.maximum(ratio - 1, 0)), values.max(0)])

    def measure(self, replicate: Replicate, rng: np.random.Generator) -> np.ndarray:
        return self._of(replicate.records)

    def judge(self, measured: np.ndarray) -> Statistics:
        (zeros, dispersion, largest), cells = self._of(self._real), self.records.surveyed.sum()
        least = np.where(self._real > 0, self._real, np.inf).min(0)
        return {
            "zeros": self._single(zeros.sum() / cells, measured[:, 0].sum(1) / cells),
            "dispersion": self._by_ratio(dispersion, measured[:, 1], 0.1),
            "largest": self._by_ratio(largest, measured[:, 2], np.where(np.isfinite(least), least, 1)),
        }

    def _by_ratio(
        self, observed: np.ndarray, replicated: np.ndarray, small: np.ndarray | float
    ) -> xr.Dataset:
        """Judged on a log scale, or the replicates' long upper tail would hide any misfit."""
        species = self.specification.survey.occurrences.columns
        judged = self._beside(
            np.log(observed + small), np.log(replicated + small), "species", species, _FLOOR
        )
        plain = self._beside(observed, replicated, "species", species, 0.0)
        return judged.assign(plain[["observed", "replicated"]])


class UnevenDetection(OfAmounts):
    """The variance of a species' number of detections between the sites that found it, pooled over species.

    With the zeros among them, occupancy and detection could fit any mean and variance. And a few visits say
    too little of one species.
    """

    @property
    def applies(self) -> bool:
        return super().applies and self.specification.family.unseen

    @staticmethod
    def _of(records: np.ndarray) -> np.ndarray:
        sites = (records > 0).sum(0)
        squares = np.square(records).sum(0) - records.sum(0) ** 2 / np.maximum(sites, 1)
        return squares.sum() / max(np.maximum(sites - 1, 0).sum(), 1)

    def measure(self, replicate: Replicate, rng: np.random.Generator) -> np.ndarray:
        return self._of(replicate.records)

    def judge(self, measured: np.ndarray) -> Statistics:
        return {"uneven_detection": self._single(float(self._of(np.nan_to_num(self._real))), measured)}


class PresenceResponse(OfAmounts):
    """Whether a species' presences, and its amounts where it is present, ask for the same slopes.

    Each asks for a change of its score over its information, and the two are compared as in Hausman's test. A
    fit lies between them, so either's own misfit would be slight.
    """

    of_residuals = True

    @property
    def applies(self) -> bool:
        specification = self.specification
        return super().applies and not specification.family.unseen and len(specification.design.terms) > 1

    def measure(self, replicate: Replicate, rng: np.random.Generator) -> np.ndarray:
        chances = replicate.chances.clip(_RAREST, 1 - _RAREST).astype(float)
        h, sd = ndtri(chances), np.sqrt(replicate.variance)
        rise = (
            replicate.surveyed * np.exp(-h * h / 2) / (np.sqrt(2 * np.pi) * sd)
        )  # of the chance, with the mean
        weight, sizes = rise / (chances * (1 - chances)), []
        for records in self._real, replicate.records:
            present = records > 0
            by_presence, known = self._of_slopes(weight * (present - chances), weight * rise)
            whole, hazard = _residuals_where(present, records, replicate), present * rise / chances
            by_amount, also_known = self._of_slopes(
                whole.score - hazard, whole.information - hazard * (hazard + h / sd)
            )
            squares = (by_presence / known - by_amount / also_known) ** 2 / (1 / known + 1 / also_known)
            sizes.append(np.sqrt(squares.sum(0)))
        return np.array(sizes)

    def _of_slopes(self, score: np.ndarray, information: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The score and information of each slope (term, species), with the intercept free."""
        terms, information = self.specification.design.matrix[:, 1:], information.clip(0)
        weighted = terms.T @ information
        centre = weighted / (information.sum(0) + 1e-9)
        known = np.square(terms).T @ information - centre * weighted
        return terms.T @ score - centre * score.sum(0), known + 1  # which keeps a rare species' finite

    def judge(self, measured: np.ndarray) -> Statistics:
        species = np.asarray(self.specification.survey.occurrences.columns)
        return {
            "presence_response": compared(
                measured, "species", species, self.ci_prob, floor=0.1, one_sided=True
            )
        }


def _residuals_where(present: np.ndarray, records: np.ndarray, replicate: Replicate) -> Residuals:
    """The family's at the presences, which may be few of the cells, and 0 elsewhere."""
    arrays = records, replicate.mean, np.sqrt(replicate.variance), *replicate.parameters
    chosen = (np.broadcast_to(each, present.shape)[None, present].astype(float) for each in arrays)
    found = np.zeros((2, *present.shape))
    found[:, present] = np.concatenate(replicate.family.residuals(*chosen))
    return Residuals(*found)
