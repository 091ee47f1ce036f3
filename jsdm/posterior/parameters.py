"""A community's parameters, stated and not fitted, to simulate from."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from jsdm.errors import InputError, listed, require_known, require_positive
from jsdm.model.design import Design
from jsdm.model.process import SMOOTHNESS, Kriging
from jsdm.survey import Coordinates

_NEIGHBOURS = 20


@dataclass(frozen=True, eq=False)
class Parameters:
    """A community for `simulate`: a species is present where x·β + its effects + unit noise is above 0.

    Tables are matched to `coefficients` by species name; plain arrays are taken in its order.

    Parameters
    ----------
    coefficients : DataFrame
        Species by term, "Intercept" among them, in the covariates' own units, as in a fit's `beta`.
    formula : str
    correlation : DataFrame or array, optional
        The correlations of the unit noise, species by species. With no other effect they are the latent
        correlations, and Φ(x·β) is the probability of presence.
    local_loadings, spatial_loadings : DataFrame or array, optional
        Species by factor, for factors that are independent between sites and for those that vary in space.
    spatial_ranges : float or sequence of float
        Each spatial factor's range, in the coordinates' units, or in km for degrees.
    patch_scale, patch_range : float
        The standard deviation and the range of each species' own field.
    kernel : {"exponential", "matern32", "matern52"}
        Of all the fields.
    coords, lonlat : (str, str), optional
        The columns that locate a site, on a plane or in degrees. Fields need one of them.

    Examples
    --------
    >>> beta = pd.DataFrame({"Intercept": [0.0, -1.0], "slope": [-0.02, 0.03]}, index=["oak", "ash"])
    >>> stated = jsdm.Parameters(beta, "~ slope", local_loadings=[0.8, -0.6])
    >>> jsdm.simulate(stated, survey.sites, seed=1).shape
    (1, 300, 2)
    """

    coefficients: pd.DataFrame
    formula: str = "~ 1"
    _: KW_ONLY
    correlation: Any = None
    local_loadings: Any = None
    spatial_loadings: Any = None
    spatial_ranges: Any = None
    patch_scale: float = 0.0
    patch_range: float | None = None
    kernel: str = "exponential"
    coords: tuple[str, str] | None = None
    lonlat: tuple[str, str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.coefficients, pd.DataFrame) or self.coefficients.empty:
            raise InputError(
                "coefficients must be a DataFrame with a row for each species and a column a term."
            )
        for labels in self.coefficients.axes:
            if labels.has_duplicates:
                raise InputError(f"coefficients lists {listed(labels[labels.duplicated()])} more than once.")
        require_known([self.kernel], SMOOTHNESS, "kernel")
        if self.coords is not None and self.lonlat is not None:
            raise InputError("Give either coords= for a plane or lonlat= for degrees, not both.")
        if self.patch_scale != 0 or self.patch_range is not None:
            require_positive("patch_range", self.patch_range)
        if self.patch_scale != 0:
            require_positive("patch_scale", self.patch_scale)

    @property
    def species(self) -> pd.Index:
        """The species' names."""
        return self.coefficients.index

    def simulator(self, sites: pd.DataFrame) -> Callable[[int, np.random.Generator], np.ndarray]:
        """A function that draws latent values (species, site, community), given their count."""
        means, root = self._means(sites), self._noise_root()
        local, spatial = self._by_species("local_loadings"), self._by_species("spatial_loadings")
        n_patches = len(self.species) if self.patch_scale else 0
        ranges = np.array([*self._ranges(spatial.shape[1]), *[self.patch_range] * n_patches])[:, None]
        points = self._points(sites) if len(ranges) else None

        def draw(count: int, rng: np.random.Generator) -> np.ndarray:
            total = rng.standard_normal((*means.shape, count))
            if root is not None:
                total = np.tensordot(root, total, 1)
            total += means[..., None]
            total += np.tensordot(local, rng.standard_normal((local.shape[1], len(sites), count)), 1)
            if points is not None:
                process = Kriging(self.kernel, points[:1], _NEIGHBOURS, np.zeros((1, *ranges.shape)), ranges)
                fields = process.simulate(points, np.zeros(count, int), rng, known=False).transpose(1, 0, 2)
                total += np.tensordot(spatial, fields[: spatial.shape[1]], 1)
                if n_patches:
                    total += self.patch_scale * fields[spatial.shape[1] :]
            return total

        return draw

    def _means(self, sites: pd.DataFrame) -> np.ndarray:
        design = Design(self.formula, sites)
        require_known(self.coefficients.columns, design.terms, "term in coefficients")
        if missing := [term for term in design.terms if term not in self.coefficients.columns]:
            raise InputError(f"coefficients has no column for the term {listed(missing)}.")
        stated = self._by_species("coefficients")[:, self.coefficients.columns.get_indexer(design.terms)]
        return (design.matrix @ np.linalg.solve(design.to_user_units, stated.T)).T

    def _by_species(self, name: str, *, square: bool = False) -> np.ndarray:
        """One of the tables as finite numbers, with a row for each species in order."""
        table = getattr(self, name)
        if table is None:
            return np.empty((len(self.species), 0))
        if isinstance(table, pd.DataFrame | pd.Series):
            for axis, labels in enumerate(table.axes[: 1 + square]):
                if odd := [
                    *labels.symmetric_difference(self.species, sort=False),
                    *labels[labels.duplicated()],
                ]:
                    raise InputError(
                        f"{name} must list each species of coefficients once, unlike {listed(odd)}."
                    )
                table = table.reindex(self.species, axis=axis)
        try:
            values = np.asarray(table, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must hold numbers: {error}.") from None
        values = values[:, None] if values.ndim == 1 else values
        if values.ndim != 2 or set(values.shape[: 1 + square]) != {len(self.species)}:
            raise InputError(f"{name} has shape {values.shape}, but there are {len(self.species)} species.")
        if (bad := ~np.isfinite(values).all(axis=1)).any():
            raise InputError(f"{name} is missing or infinite for {listed(self.species[bad])}.")
        return values

    def _noise_root(self) -> np.ndarray | None:
        if self.correlation is None:
            return None
        matrix = self._by_species("correlation", square=True)
        if not np.allclose(matrix, matrix.T) or not np.allclose(matrix.diagonal(), 1):
            raise InputError("correlation must be symmetric, with ones on its diagonal.")
        try:
            return np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            raise InputError(
                "correlation is not positive definite: no species can have all of these."
            ) from None

    def _ranges(self, factors: int) -> list[float]:
        ranges = [] if self.spatial_ranges is None else np.ravel(self.spatial_ranges).tolist()
        ranges = ranges * factors if len(ranges) == 1 and factors else ranges
        if len(ranges) != factors:
            raise InputError(
                f"spatial_ranges has {len(ranges)} values for {factors} columns of spatial_loadings."
            )
        for reach in ranges:
            require_positive("spatial_ranges", reach)
        return ranges

    def _points(self, sites: pd.DataFrame) -> np.ndarray:
        names = self.lonlat if self.coords is None else self.coords
        if names is None or np.shape(names) != (2,):
            raise InputError("Fields need two columns of the site table, as coords=('x', 'y') or lonlat=.")
        points = Coordinates((names[0], names[1]), spherical=self.coords is None).points(sites)
        if (lacking := np.isnan(points).any(axis=1)).any():
            raise InputError(f"Fields need coordinates for site {listed(sites.index[lacking])}.")
        return points
