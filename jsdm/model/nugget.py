"""Coordinates for a field's nugget: the part of each factor that is independent from site to site.

The records speak only of the sum of the two. So the nugget is measured from what would make up for the field,
as far as the records pin that sum down. The functions are maps like those of `centring`.
"""

import numpy as np

from jsdm.model.centring import LOG_ROOT_2PI, sum_of_logs
from jsdm.numerics.jit import compiled
from jsdm.numerics.simd import add_up


@compiled
def nugget(
    given: np.ndarray,
    field: np.ndarray,
    weight: np.ndarray,
    coupling: np.ndarray,
    information: np.ndarray,
    invert: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Standard normal values (factor, site), beside the `field` at the same sites.

    The data's precision is information[site] times weight[factor], and times coupling[factor] between a value
    and its field. The last result is each one's guessed posterior spread.
    """
    found, widths, terms, squares = (
        np.empty(given.shape),
        np.empty(given.shape),
        np.empty(len(information)),
        0.0,
    )
    for factor in range(len(given)):
        exposure, pull = weight[factor], coupling[factor]
        for site in range(len(information)):
            width = 1 / np.sqrt(1 + exposure * information[site])
            centre = -width * width * pull * information[site] * field[factor, site]
            value = given[factor, site] if invert else centre + width * given[factor, site]
            found[factor, site] = (
                (value - centre) * (1 + exposure * information[site]) * width if invert else value
            )
            widths[factor, site], terms[site] = width, value * value
        squares += add_up(terms)
    density = -0.5 * squares - given.size * LOG_ROOT_2PI
    return found, np.asarray(density), np.asarray(sum_of_logs(widths.reshape(-1))), widths


@compiled
def nugget_back(
    d_value: np.ndarray,
    d_density: float,
    d_jacobian: float,
    value: np.ndarray,
    widths: np.ndarray,
    raw: np.ndarray,
    field: np.ndarray,
    weight: np.ndarray,
    coupling: np.ndarray,
    information: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Gradients for raw, field, weight and coupling."""
    d_raw, d_field = np.empty(raw.shape), np.empty(raw.shape)
    d_weight, d_coupling = np.empty(len(raw)), np.empty(len(raw))
    by_weight, by_coupling = np.empty(len(information)), np.empty(len(information))
    for factor in range(len(raw)):
        pull = coupling[factor]
        for site in range(len(information)):
            width, own = widths[factor, site], value[factor, site]
            slope, known = d_value[factor, site] - d_density * own, width * width * information[site]
            d_raw[factor, site], d_field[factor, site] = slope * width, -slope * known * pull
            by_coupling[site] = -slope * known * field[factor, site]
            by_weight[site] = known * (slope * (0.5 * width * raw[factor, site] - own) - 0.5 * d_jacobian)
        d_weight[factor], d_coupling[factor] = add_up(by_weight), add_up(by_coupling)
    return d_raw, d_field, d_weight, d_coupling
