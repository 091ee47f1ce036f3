"""A quick factor analysis of a survey, without sampling, in which `structure` looks for what is missing.

The model is z = x·β + w·λ + ε, with independent standard normal factors w at each site. Expectation
propagation stands a normal term exp(linear·z - precision·z²/2) in for each record's likelihood. Under those
terms the factors are normal, and β and λ are found by the EM algorithm of ordinary factor analysis.
"""

import numpy as np

from jsdm.families import Family

_MOST_ROUNDS = 25
_CONVERGED = 0.01  # the root mean square change in the latent means
_DAMPING = 0.7
_AT_ONCE = 2**15  # cells: the working arrays of a whole national survey would fill the memory
_INTERCEPT_SD, _SLOPE_SD, _LOADING_SD = 3.0, 0.7, 1.0  # weak priors, which keep rare species finite


class FactorAnalysis:
    """It starts with no factors. Cell by cell, arrays are (site, species).

    Attributes
    ----------
    loadings : ndarray (species, factor)
    factors, covariance : ndarray (site, factor) and (site, factor, factor)
        The factors' means and covariances at each site, given its records.
    score, information : ndarray
        Each record's `Family.residuals`, given the other records at its site.
    """

    def __init__(self, design: np.ndarray, records: np.ndarray, family: Family) -> None:
        self._design, self._records, self._family = design, records, family
        self._coefficients = np.zeros((records.shape[1], design.shape[1]))
        self._coefficients[:, 0] = family.starting_values(records)
        self._linear, self._precision, self._mean, self.score, self.information = np.zeros(
            (5, *records.shape)
        )
        size = max(_AT_ONCE // records.shape[1], 64)
        self._runs = [slice(start, start + size) for start in range(0, len(records), size)]
        self.refit(np.empty((records.shape[1], 0)))

    def refit(self, loadings: np.ndarray, rounds: int = _MOST_ROUNDS) -> None:
        """Fit again, starting from these loadings (species, factor)."""
        before = getattr(self, "loadings", loadings)
        self._coefficients *= np.sqrt((1 + (loadings**2).sum(1)) / (1 + (before**2).sum(1)))[:, None]
        self.loadings, self._linear[:], self._precision[:] = loadings, 0, 0
        self._update_factors()
        self._update_terms(1.0)
        for done in range(rounds):
            self._update_factors()
            self._update_species()
            self._update_factors()
            if self._update_terms(_DAMPING) < _CONVERGED and done:
                break

    def _update_factors(self) -> None:
        n_sites, count = len(self._design), self.loadings.shape[1]
        precision = (self._precision @ _outer(self.loadings)).reshape(n_sites, count, count)
        self.covariance = np.linalg.inv(precision + np.eye(count))
        pulls = [
            (self._linear[sites] - self._precision[sites] * self._fixed(sites)) @ self.loadings
            for sites in self._runs
        ]
        self.factors = np.matvec(self.covariance, np.concatenate(pulls))

    def _fixed(self, sites: slice) -> np.ndarray:
        return self._design[sites] @ self._coefficients.T

    def _update_terms(self, step: float) -> float:
        """Match each record's normal term to its likelihood. Returns how far the latent means have moved."""
        products, moved = _outer(self.loadings).T, 0.0
        for sites in self._runs:
            linear, precision = self._linear[sites], self._precision[sites]
            mean = self._fixed(sites) + self.factors[sites] @ self.loadings.T
            variance = self.covariance[sites].reshape(len(mean), -1) @ products
            # The same moments without the record's own term.
            kept = 1 - precision * variance
            other_mean, other_variance = (mean - linear * variance) / kept, variance / kept
            score, information = self._family.residuals(
                self._records[sites], other_mean, np.sqrt(1 + other_variance)
            )
            left = 1 - information * other_variance
            precision += step * (information / left - precision)
            linear += step * ((score + information * other_mean) / left - linear)
            moved += np.square(mean - self._mean[sites]).sum()
            self._mean[sites], self.score[sites], self.information[sites] = mean, score, information
        return np.sqrt(moved / self._mean.size)

    def _update_species(self) -> None:
        columns, (n_species, n_terms) = np.c_[self._design, self.factors], self._coefficients.shape
        size, count = columns.shape[1], self.loadings.shape[1]
        squares = _outer(columns).reshape(-1, size, size)
        squares[:, n_terms:, n_terms:] += self.covariance
        sd = np.r_[_INTERCEPT_SD, np.full(n_terms - 1, _SLOPE_SD), np.full(count, _LOADING_SD)]
        precision = (self._precision.T @ squares.reshape(len(columns), -1)).reshape(n_species, size, size)
        found = np.linalg.solve(precision + np.diag(sd**-2), (self._linear.T @ columns)[..., None])[..., 0]
        # Parameter expansion: the factors' own spread goes into the loadings, which saves EM many rounds.
        root = np.linalg.cholesky(squares[:, n_terms:, n_terms:].mean(0))
        self._coefficients, self.loadings = found[:, :n_terms], found[:, n_terms:] @ root

    def missing_covariance(self, score: np.ndarray) -> np.ndarray:
        """(species, species): the slope of the log-likelihood in each pair's covariance, from `score`."""
        # Given the other records at a site, two species' scores are opposed as far as they share factors.
        # Site by site, since strong factors are known far better where species are common.
        total = score.T @ score
        for sites in self._runs:
            spread = np.linalg.cholesky(self.covariance[sites]).mT @ self.loadings.T
            shared = (self._precision[sites, None] * spread).reshape(-1, len(total))
            total += shared.T @ shared
        return total


def _outer(rows: np.ndarray) -> np.ndarray:
    """Each row's products with itself, flat."""
    return (rows[:, :, None] * rows[:, None]).reshape(len(rows), -1)
