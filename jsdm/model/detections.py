"""The family of repeat visits. It is here, and not among the others, because it has a formula."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr

from jsdm.errors import InputError, listed, require_known
from jsdm.families import histories
from jsdm.families.base import Recorded, Values
from jsdm.families.bounded import Bounded, Bounds
from jsdm.families.pooled import Pooled
from jsdm.model.design import Design
from jsdm.model.effects.fitted import by_draw
from jsdm.model.priors import SCALE_LOG_SD
from jsdm.model.syntax import parse
from jsdm.survey import Survey

if TYPE_CHECKING:
    from jsdm.model.family_variables import FamilyVariables

COEFFICIENTS, LUCK_SCALE = "detection_coefficients", "luck_scale"
_LUCK_MEDIAN = 0.25
_INFORMATION = 0.3  # about what one species that is present says of a visit's luck


@dataclass(frozen=True)
class Detections(Bounded):
    """Repeat visits, on each of which a species that is present may be missed.

    It is detected with the probability Φ(the formula's terms · its coefficients + the visit's luck).
    Coefficients are pooled between species. A species is taken to be present on all of a site's visits or on
    none, and never to be recorded by mistake. `predict`, `pairs` and the maps are then of true occupancy, and
    `detection` gives the rest.

    Parameters
    ----------
    formula : str
        The covariates of detection: columns of the survey's visits, or of its sites.
    luck : bool
        Whether all species share a normal term for each visit. Without it, a bad morning that hides several
        makes them look associated.

    Raises
    ------
    InputError
        From `Model`, if no site was visited twice, or a visit lacks a covariate.

    Examples
    --------
    >>> jsdm.Model(visited, "~ slope", family=jsdm.Detections("~ wind + slope"))
    Latent normal model (detections) of 7 species at 300 sites
    ...
    """

    formula: str = "~ 1"
    _: KW_ONLY
    luck: bool = True

    kernel, smooth, unseen = "jsdm.families.detection_cells", 2, True
    remedy = (
        "The numbers of detections vary otherwise than the model says, which biases occupancy. Try more "
        "covariates in Detections(), such as those that a species' abundance follows."
    )

    def __post_init__(self) -> None:
        parse(self.formula)
        if not isinstance(self.luck, bool):
            raise InputError(f"luck= is True or False, not {self.luck!r}.")

    @property
    def design(self) -> Design:
        """Of the formula, at the visits of the survey that it was checked against."""
        return vars(self)["_design"]

    def with_defaults(self, survey: Survey, *, saved: bool = False) -> Self:
        if survey.detections is None:
            raise InputError(
                "Detections needs repeat visits. Give Survey visits=, a table with a row for each, or "
                "visit=, the column of the records that tells them apart."
            )
        if not (survey.detections.notna().groupby("site").sum() > 1).any(axis=None):
            raise InputError(
                "No site was visited twice, so the data cannot separate a species that was missed from "
                "one that was absent. Use family='presence', and read its results as present and detected."
            )
        table = self.covariates(survey)
        checked = replace(self)
        object.__setattr__(checked, "_design", Design(self.formula, table, row="visit", saved=saved))
        return checked

    def restored(self, survey: Survey) -> Self:
        return self.with_defaults(survey, saved=True)

    def covariates(self, survey: Survey) -> pd.DataFrame:
        """The formula's columns at each visit."""
        visits, read = survey.visits, set(parse(self.formula).read)
        assert visits is not None
        require_known(
            sorted(read), [*visits.columns, *survey.sites.columns, "visit"], "covariate of detection"
        )
        if twice := sorted(read & set(visits.columns) & set(survey.sites.columns)):
            raise InputError(f"Both the visits and the sites have {listed(twice)}. Rename it in one of them.")
        sites = survey.sites.iloc[np.repeat(np.arange(len(survey.sites)), np.diff(visit_starts(survey)))]
        table = pd.concat([visits, sites.set_axis(visits.index)], axis=1)
        if "visit" in read - set(table.columns):
            table["visit"] = visits.index.get_level_values("visit")
        return table.set_axis([f"{visit} to {site}" for site, visit in visits.index])[sorted(read)]

    @property
    def parameters(self) -> tuple[Pooled, ...]:
        terms = tuple(self.design.terms)
        # An intercept that is standard normal is a chance of detection that is uniform.
        centre_sd, spread = ((first, *[rest] * (len(terms) - 1)) for first, rest in ((1.0, 0.5), (0.5, 0.2)))
        return (Pooled(COEFFICIENTS, 0.0, centre_sd, spread, False, terms, "detection_term"),)

    def describe(self) -> list[str]:
        luck = f"luck ~ Normal(0, scale), with scale ~ LogNormal(log {_LUCK_MEDIAN:g}, {SCALE_LOG_SD:g})"
        return [f"formula: {self.formula}", *super().describe(), *([luck] if self.luck else [])]

    def method(self) -> str:
        luck = ", and a normal random effect of the visit that all species shared" if self.luck else ""
        return (
            f"Detection on each visit followed a probit regression ({self.formula}), with coefficients "
            f"partially pooled between species{luck}. Sites were taken as closed between visits, with no "
            "false detections, and the unobserved presences were summed out of the likelihood."
        )

    def records(self, survey: Survey) -> np.ndarray:
        """The number of visits that detected each species."""
        detections, starts = _detections(survey), visit_starts(survey)
        made = histories.by_site(~np.isnan(detections), starts)
        return np.where(made > 0, histories.by_site(np.nan_to_num(detections), starts), np.nan).T

    def own_terms(self, survey: Survey) -> np.ndarray:
        starts = visit_starts(survey)
        return histories.by_site(self._terms(survey).T, starts).T / np.diff(starts).mean()

    def build(self, survey: Survey, add: "FamilyVariables") -> Recorded:
        detections, starts = _detections(survey).T, visit_starts(survey)
        coefficients = add.pooled_given_occupancy(self.parameters[0])
        add.dim("visit", len(detections))
        if self.luck:
            present = np.repeat(self.records(survey) > 0, np.diff(starts), axis=0) & ~np.isnan(detections)
            luck = add.shared("luck", _LUCK_MEDIAN, _INFORMATION * present.sum(1), "visit")
        else:
            luck = add.data("no_luck", np.zeros((0, len(detections))))
        design = add.data("detection_design", self.design.matrix.T.astype(np.float32))
        parameters = [coefficients, luck, design, add.data("visit_starts", starts)]
        encoded = self.encode(detections).astype(np.int8)
        return Recorded(encoded, parameters, "(d,s),(l,v),(d,v),(m)", ("visit", "species"))

    def draw(self, latent: np.ndarray, rng: np.random.Generator, *parameters: np.ndarray) -> np.ndarray:
        coefficients, luck, design, starts = parameters
        chances = ndtr(design.T @ coefficients + luck.sum(0)[:, None])
        return np.repeat(latent > 0, np.diff(starts), axis=0) & (rng.random(chances.shape) < chances)

    def simulate(self, latent: np.ndarray, rng: np.random.Generator, *_: Any) -> np.ndarray:
        """True presences, since a grid has no visits."""
        return (latent > 0).view(np.int8)

    def resurvey(
        self, latent: np.ndarray, rng: np.random.Generator, values: Values, survey: Survey
    ) -> np.ndarray:
        design, starts = self._terms(survey).T, visit_starts(survey)
        luck = rng.normal(0, luck_scale(values), (1, design.shape[1]))
        made = self.draw(latent, rng, values[COEFFICIENTS][..., 0], luck, design, starts)
        return histories.by_site(np.where(np.isnan(_detections(survey)), 0.0, made.T), starts).T

    def identified(self, draws: xr.Dataset) -> xr.Dataset:
        own = super().identified(draws)
        own = own.rename({name: str(name).replace(COEFFICIENTS, "detection_beta") for name in own})
        for name in "detection_beta", "detection_beta_mean":
            own[name] = own[name].copy(data=own[name].data @ self.design.to_user_units.T)
        return own.merge(draws[[LUCK_SCALE]]) if self.luck else own

    def values(self, draws: xr.Dataset) -> Values:
        found = dict(super().values(draws))
        if self.luck:
            found[LUCK_SCALE] = np.broadcast_to(by_draw(draws[LUCK_SCALE]), found[COEFFICIENTS][:1].shape)
        return found

    def parameters_at(self, values: Values, species: pd.Index, table: pd.DataFrame) -> list[np.ndarray]:
        return []

    def parameters_of(self, values: Values, survey: Survey, *, jointly: bool = False) -> list[np.ndarray]:
        """If a species is present, the log probabilities of its history, and of missing it on every visit.

        Jointly, the rest of `histories.together` follows.
        """
        detections, starts, scale = _detections(survey), visit_starts(survey), luck_scale(values)
        means = self.means(values, self._terms(survey))
        if jointly and self.luck:
            history, *shared = histories.together(means, scale, detections, starts)
            return [history, history, *shared]
        return [histories.alone(means, scale, each, starts) for each in (detections, 0 * detections)]

    def parameters_as_fitted(
        self, values: Values, draws: xr.Dataset, survey: Survey, sites: slice
    ) -> list[np.ndarray]:
        """Given each visit's luck, which would otherwise look like an association between all species."""
        starts = visit_starts(survey)[sites.start : sites.stop + 1]
        visits = slice(starts[0], starts[-1])
        means, detections = self.means(values, self.design.matrix[visits]), _detections(survey)[:, visits]
        if self.luck:
            means = means + by_draw(draws["luck"].isel(visit=visits), "visit", "luck_part")[:, 0]
        return [
            histories.alone(means, np.zeros(1), x, starts - starts[0]) for x in (detections, 0 * detections)
        ]

    def bounds(self, records: np.ndarray, *parameters: np.ndarray) -> Bounds:
        history, missed, found = *parameters[:2], records > 0
        log_weight = np.where(found, history, 0.0)
        if np.isinf(records).any():
            log_weight = np.where(
                np.isinf(records), np.log(-np.expm1(np.minimum(missed, -1e-300))), log_weight
            )
        lower, upper = np.where(found, 0, -np.inf), np.where(found, np.inf, 0)
        return Bounds(lower, upper, np.where(found, -np.inf, missed), log_weight)

    def joint_log_likelihood(
        self,
        mean: np.ndarray,
        loadings: np.ndarray,
        variances: np.ndarray,
        records: np.ndarray,
        sd: np.ndarray,
        *parameters: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        total, each = super().joint_log_likelihood(mean, loadings, variances, records, sd, *parameters)
        if len(parameters) > 2:
            _, missed, rest, luck_sd = parameters
            total = total + rest[0] + histories.missed_together(each, missed, luck_sd)
        return total, each

    @staticmethod
    def means(values: Values, terms: np.ndarray) -> np.ndarray:
        """(species, visit, draw): the probit of detection at standardised `terms`, with no luck."""
        return terms @ values[COEFFICIENTS].transpose(1, 0, 2)

    def _terms(self, survey: Survey) -> np.ndarray:
        """(visit, term). A level that no fitted visit has stands for the average of the others."""
        # Replicates and the rough fit ask for the same survey's hundreds of times.
        visits, terms = vars(self).get("_latest", (None, None))
        if visits is not survey.visits:
            table, design = self.covariates(survey), self.design
            unseen = {name: ~table[name].isin(levels) for name, levels in design.levels.items()}
            known = {
                name: table[name].astype(object).mask(x, design.levels[name][0]) for name, x in unseen.items()
            }
            terms = design.transform(table.assign(**known))
            for name, rows in unseen.items():
                terms[np.ix_(rows, [name in names for names in design.term_covariates])] = 0
            object.__setattr__(self, "_latest", (survey.visits, terms))
        return terms


def _detections(survey: Survey) -> np.ndarray:
    """(species, visit)."""
    return np.asarray(survey.detections, float).T


def visit_starts(survey: Survey) -> np.ndarray:
    """Where each site's visits begin, and where the last one's end."""
    assert survey.visits is not None
    sites = survey.sites.index.get_indexer(survey.visits.index.get_level_values("site"))
    return np.searchsorted(sites, np.arange(len(survey.sites) + 1))


def luck_scale(values: Values) -> np.ndarray:
    """(draw or 1), which is 0 without luck."""
    return values[LUCK_SCALE][0, 0] if LUCK_SCALE in values else np.zeros(1)
