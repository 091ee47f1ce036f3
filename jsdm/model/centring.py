"""Coordinates for loadings and coefficients in which the posterior is close to a standard normal.

A value that the data pin down is best sampled as itself (centred), and one that they say little about as a
multiple of its prior's spread (non-centred). These maps move smoothly between the two, by weighing the
prior's precision against a fixed guess of the data's. A poor guess slows sampling but cannot bias it.

Each map returns the value, its log prior density and the map's log Jacobian. With `invert` it takes the
value and returns the raw coordinates in its place. Each `*_back` takes those three results' cotangents,
the results and the map's arguments, and returns the gradients.
"""

import numpy as np

from jsdm.numerics.jit import compiled
from jsdm.numerics.simd import add_up, log

LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)
_RUN = 8  # logarithms are slow, so take one for a product of this many


@compiled
def sum_of_logs(values: np.ndarray) -> float:
    """The sum of the logarithms of positive numbers between 1e-38 and 1e38."""
    runs = values.size // _RUN + 1
    products = np.ones(runs)
    for start in range(0, values.size, runs):
        part = values[start : start + runs]
        for run in range(len(part)):
            products[run] *= part[run]
    for run in range(runs):
        products[run] = log(products[run]) + 0 * products[run]  # not a number if the product is infinite
    return add_up(products)


@compiled
def loadings(
    given: np.ndarray,
    sd: np.ndarray,
    weight: np.ndarray,
    multiple: np.ndarray,
    information: np.ndarray,
    invert: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Loadings (factor, species) with prior N(0, sd[factor] × multiple[species]).

    The data's precision is weight[factor] × information[species]. The last result is each one's guessed
    posterior spread as a share of its prior's.
    """
    found, share, squares = np.empty(given.shape), np.empty(given.shape), 0.0
    n_factors, n_species = given.shape
    terms, log_sd = np.empty(n_species), n_factors * sum_of_logs(multiple) + n_species * sum_of_logs(sd)
    for factor in range(n_factors):
        scale, exposure = sd[factor], weight[factor] * sd[factor] ** 2
        for species in range(n_species):
            share[factor, species] = 1 / np.sqrt(1 + exposure * multiple[species] ** 2 * information[species])
        if invert:
            for species in range(n_species):
                standard = given[factor, species] / (scale * multiple[species])
                found[factor, species], terms[species] = standard / share[factor, species], standard**2
        else:
            for species in range(n_species):
                standard = given[factor, species] * share[factor, species]
                found[factor, species], terms[species] = standard * scale * multiple[species], standard**2
        squares += add_up(terms)
    density = -0.5 * squares - log_sd - given.size * LOG_ROOT_2PI
    return found, np.asarray(density), np.asarray(log_sd + sum_of_logs(share.reshape(-1))), share


@compiled
def loadings_back(
    d_value: np.ndarray,
    d_density: float,
    d_jacobian: float,
    value: np.ndarray,
    share: np.ndarray,
    raw: np.ndarray,
    sd: np.ndarray,
    weight: np.ndarray,
    multiple: np.ndarray,
    information: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Gradients for raw, sd, weight and multiple."""
    d_raw, d_sd, d_weight = np.empty(raw.shape), np.empty(sd.shape), np.empty(sd.shape)
    direct, through_share, d_multiple = np.empty(raw.shape[1]), np.empty(raw.shape[1]), np.zeros(raw.shape[1])
    for factor in range(raw.shape[0]):
        scale = sd[factor]
        for species in range(raw.shape[1]):
            left = share[factor, species]
            standard = raw[factor, species] * left
            slope = d_value[factor, species] * scale * multiple[species]
            d_standard = slope - d_density * standard
            d_raw[factor, species] = d_standard * left
            direct[species] = slope * standard + (d_jacobian - d_density)
            through_share[species] = (d_standard * standard + d_jacobian) * (left * left - 1)
        for species in range(raw.shape[1]):
            d_multiple[species] += direct[species] + through_share[species]
        shares = add_up(through_share)
        d_sd[factor], d_weight[factor] = (add_up(direct) + shares) / scale, 0.5 * shares / weight[factor]
    for species in range(raw.shape[1]):
        d_multiple[species] /= multiple[species]
    return d_raw, d_sd, d_weight, d_multiple


@compiled
def coefficients(
    given: np.ndarray,
    mean: np.ndarray,
    sd: np.ndarray,
    shift: np.ndarray,
    stretch: np.ndarray,
    coupling: np.ndarray,
    linear: np.ndarray,
    invert: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Coefficients (term, species) with prior N(mean, sd[term]), each given the terms after it.

    The data are taken to speak of (coefficients + shift) / stretch: `shift` is the part of the effects that
    the covariates could mimic, and `stretch` a species' residual spread. `coupling` (term, term, species) is
    upper triangular, with the data's precision on its diagonal, and `linear` is coupling times their
    estimate.
    The last result is each coefficient's guessed posterior spread.
    """
    n_terms, n_species = given.shape
    value, raw, width = np.empty(given.shape), np.empty(given.shape), np.empty(given.shape)
    total, squares, log_sd = np.empty(n_species), 0.0, 0.0
    for term in range(n_terms - 1, -1, -1):
        prior = 1 / sd[term] ** 2
        log_sd += n_species * np.log(sd[term])
        for j in range(n_species):
            total[j] = prior * mean[term, j] + linear[term, j] * stretch[j]
            total[j] -= coupling[term, term, j] * shift[term, j]
        for later in range(term + 1, n_terms):
            for j in range(n_species):
                total[j] -= coupling[term, later, j] * (value[later, j] + shift[later, j])
        for j in range(n_species):
            width[term, j] = spread = 1 / np.sqrt(prior + coupling[term, term, j])
            centre = total[j] * spread * spread
            value[term, j] = given[term, j] if invert else centre + spread * given[term, j]
            raw[term, j] = (value[term, j] - centre) / spread
            total[j] = (value[term, j] - mean[term, j]) ** 2
        squares += prior * add_up(total)
    density = -0.5 * squares - log_sd - given.size * LOG_ROOT_2PI
    return raw if invert else value, np.asarray(density), np.asarray(sum_of_logs(width.reshape(-1))), width


@compiled
def coefficients_back(
    d_value: np.ndarray,
    d_density: float,
    d_jacobian: float,
    value: np.ndarray,
    width: np.ndarray,
    raw: np.ndarray,
    mean: np.ndarray,
    sd: np.ndarray,
    shift: np.ndarray,
    stretch: np.ndarray,
    coupling: np.ndarray,
    linear: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Gradients for raw, mean, sd, shift and stretch."""
    n_terms, n_species = raw.shape
    d_raw, d_mean, d_sd = np.empty(raw.shape), np.empty(raw.shape), np.empty(n_terms)
    d_shift, d_stretch, d_total = np.zeros(raw.shape), np.zeros(n_species), np.empty(n_species)
    d_prior = np.empty(n_species)
    for term in range(n_terms):
        prior = 1 / sd[term] ** 2
        for j in range(n_species):
            spread, gap = width[term, j], value[term, j] - mean[term, j]
            # So far d_shift holds what earlier terms owe to this one's value.
            slope = d_value[term, j] + d_shift[term, j] - d_density * prior * gap
            d_raw[term, j], d_total[j] = slope * spread, slope * spread * spread
            d_mean[term, j] = prior * (d_total[j] + d_density * gap)
            d_prior[j] = d_total[j] * (0.5 * spread * raw[term, j] - gap)
            d_prior[j] -= 0.5 * (d_density * gap * gap + d_jacobian * spread * spread)
        for j in range(n_species):
            d_stretch[j] += d_total[j] * linear[term, j]
        for later in range(term, n_terms):
            for j in range(n_species):
                d_shift[later, j] -= d_total[j] * coupling[term, later, j]
        d_sd[term] = -(2 * prior * add_up(d_prior) + n_species * d_density) / sd[term]
    return d_raw, d_mean, d_sd, d_shift, d_stretch
