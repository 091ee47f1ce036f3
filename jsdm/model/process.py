"""Nearest-neighbour Gaussian processes (Vecchia's approximation) on points in any dimension."""

import heapq

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline
from scipy.sparse import csr_array
from scipy.sparse.linalg import spsolve_triangular
from scipy.spatial import KDTree

from jsdm.disk import DiskArray
from jsdm.model import field
from jsdm.model.splines import interpolate

SOURCE = "Datta et al. 2016"
SMOOTHNESS = {"exponential": 1, "matern32": 3, "matern52": 5}
"""Each kernel, with twice its Matérn smoothness."""

_NUGGET = 1e-8  # keeps smooth kernels invertible when places nearly coincide
_KNOT_GAP = 0.3  # in log range
_SLAB = 2_048  # places at a time, each with a matrix of its neighbours


def correlation(kernel: str, scaled_distance: np.ndarray) -> np.ndarray:
    """The correlation at distances given as multiples of the range."""
    d = np.sqrt(SMOOTHNESS[kernel]) * scaled_distance
    polynomial = 1 if kernel == "exponential" else 1 + d if kernel == "matern32" else 1 + d + d * d / 3
    return np.where(d > 0, (1 - _NUGGET) * polynomial * np.exp(-d), 1.0)


def spread_out(points: np.ndarray, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Order points so that each is the farthest from those before it. Also gives that distance."""
    tree, count = KDTree(points), count or len(points)
    first = int(np.linalg.norm(points - points.mean(0), axis=1).argmin())
    gap = np.linalg.norm(points - points[first], axis=1)
    order, gaps = [first], [np.inf]
    queue = sorted((-distance, point) for point, distance in enumerate(gap.tolist()) if point != first)
    while len(order) < count:
        queued, point = heapq.heappop(queue)
        if -queued > gap[point]:
            heapq.heappush(queue, (-float(gap[point]), point))
            continue
        order.append(point)
        gaps.append(-queued)
        near = tree.query_ball_point(points[point], -queued)
        gap[near] = np.minimum(gap[near], np.linalg.norm(points[near] - points[point], axis=1))
    return np.array(order), np.array(gaps)


def earlier_neighbours(points: np.ndarray, count: int) -> np.ndarray:
    """Each point's nearest among the points before it, padded with -1."""
    found = np.full((len(points), count), -1, np.int32)
    waiting, asked = np.arange(1, len(points)), 3 * count
    while len(waiting):
        # Searching a prefix twice the length makes at least half of the candidates earlier ones.
        stop = min(2 * waiting[0], len(points))
        rows = waiting[waiting < stop]
        near = KDTree(points[:stop]).query(points[rows], range(1, min(asked, stop) + 1))[1]
        earlier = near < rows[:, None]
        best = np.argsort(~earlier, axis=1, kind="stable")[:, :count]
        found[rows, : best.shape[1]] = np.take_along_axis(np.where(earlier, near, -1), best, axis=1)
        short = rows[earlier.sum(1) < np.minimum(rows, count)]
        waiting, asked = np.r_[short, waiting[len(rows) :]], 2 * asked if len(short) else 3 * count
    return found


def _conditionals(
    kernel: str, targets: np.ndarray, known: np.ndarray, neighbours: np.ndarray, log_ranges: np.ndarray
) -> np.ndarray:
    """(range, target, neighbour + 1): the neighbours' weights, then the variance that they leave."""
    # Cells of a fine grid mostly share their neighbours, and so their costly inverse.
    sets, which = np.unique(neighbours, axis=0, return_inverse=True)
    between = np.linalg.norm(known[sets][:, :, None] - known[sets][:, None], axis=-1)
    towards = np.linalg.norm(known[neighbours] - targets[:, None], axis=-1)
    both, identity = (sets[:, :, None] >= 0) & (sets[:, None] >= 0), np.eye(neighbours.shape[1])
    table = np.empty((len(log_ranges), len(targets), neighbours.shape[1] + 1))
    for row, reach in zip(table, np.exp(log_ranges), strict=True):
        root = np.linalg.cholesky(np.where(both, correlation(kernel, between / reach), identity))
        whiten = np.linalg.inv(root)[which]
        white = np.matvec(whiten, correlation(kernel, towards / reach) * (neighbours >= 0))
        row[:, :-1], row[:, -1] = np.vecmat(white, whiten), 1 - np.vecdot(white, white)
    return table


class _Splines:
    """Cubic splines with evenly spaced knots over log range."""

    def __init__(self, shortest: float, longest: float) -> None:
        low, width = np.log(shortest), max(np.log(longest / shortest), 1e-3)
        intervals = max(2, int(np.ceil(width / _KNOT_GAP)))
        self.knots = low + width / intervals * np.arange(-3, intervals + 4)
        inner = self.knots[3:-3]
        self.nodes = np.sort(np.r_[inner, inner[:2].mean(), inner[-2:].mean()])

    def through(self, values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(make_interp_spline(self.nodes, values, t=self.knots).c)

    def basis(self, ranges: np.ndarray) -> np.ndarray:
        return BSpline.design_matrix(np.log(ranges), self.knots, 3, extrapolate=True).T.toarray(order="C")


def tabulate(
    kernel: str, places: np.ndarray, count: int, ranges: tuple[float, float], start: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The table of `model.splines`, and the neighbours, for ordered, distinct places, from `start` on."""
    splines, neighbours = _Splines(*ranges), earlier_neighbours(places, count)[start:]
    table = np.empty((len(splines.nodes), len(neighbours), count + 1))
    for first in range(0, len(neighbours), _SLAB):
        slab = slice(first, first + _SLAB)
        values = _conditionals(kernel, places[start:][slab], places, neighbours[slab], splines.nodes)
        values[..., -1] = 0.5 * np.log(values[..., -1])
        table[:, slab] = splines.through(values)
    return table, np.maximum(neighbours, 0)


def gathered(information: np.ndarray, table: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Each place's `information`, with some of that of all the later places that follow its value.

    The first places stand for whole regions. By their own records alone, they would be far too loose.
    """
    weights, (n_places, count) = table[2 * len(table) // 3, :, :-1], neighbours.shape  # at a longish range
    later = np.arange(n_places, dtype=np.int32).repeat(count)  # SciPy 1.16 solves with no wider indices
    passed = csr_array((-weights.ravel(), (neighbours.ravel(), later)), shape=(n_places, n_places))
    total = spsolve_triangular(passed, information, lower=False, unit_diagonal=True)
    # Half, since information goes with the square of a place's influence.
    return information + np.maximum(total - information, 0) / 2


def full_conditionals(
    table: np.ndarray, neighbours: np.ndarray, values: np.ndarray, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each of `values` (place, factor, draw), given those at every other place.

    A place is tied to its own neighbours, and to the later places whose neighbour it is. `positions`
    (factor, draw) run from 0 to 1 over the table's log ranges.
    """
    n_places, n_factors, n_draws = values.shape
    mean, variance = np.empty_like(values), np.empty_like(values)
    weights = np.empty((n_factors, *table.shape[1:]))
    parents = (neighbours + n_places * np.arange(n_factors)[:, None, None]).ravel()

    def from_children(terms: np.ndarray) -> np.ndarray:
        return np.bincount(parents, terms.ravel(), n_factors * n_places).reshape(n_factors, n_places)

    for draw in range(n_draws):
        for position, out in zip(positions[:, draw], weights, strict=True):
            interpolate(table, float(position), out)
        own, sd = np.array(values[..., draw].T, float, order="C"), np.exp(weights[..., -1])
        links = weights[..., :-1] / sd[..., None]
        innovations = own / sd - np.einsum("fpn,fpn->fp", links, own.take(parents).reshape(links.shape))
        precision = sd**-2 + from_children(links**2)
        slope = from_children(links * innovations[..., None]) - innovations / sd
        mean[..., draw], variance[..., draw] = (own + slope / precision).T, 1 / precision.T
    return mean, variance


class Kriging:
    """What fields with known `values` (place, factor, draw) and `ranges` (factor, draw) are elsewhere."""

    def __init__(
        self, kernel: str, places: np.ndarray, count: int, values: np.ndarray | DiskArray, ranges: np.ndarray
    ) -> None:
        self.kernel, self.count, self.values, self.ranges = kernel, count, values, ranges
        self.tree = KDTree(places)
        self.splines = _Splines(ranges.min(), ranges.max())
        self.basis = self.splines.basis(ranges.ravel())

    def at(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance, each (target, factor, draw)."""
        distance, near = self.tree.query(targets, range(1, min(self.count, self.tree.n) + 1))
        surveyed, nearest = distance[:, 0] == 0, near[:, :1]
        near = np.sort(near)
        table = np.zeros((len(self.splines.nodes), len(targets), near.shape[1] + 1))
        table[:, surveyed, :-1] = near[surveyed] == nearest[surveyed]
        table[:, ~surveyed] = _conditionals(
            self.kernel, targets[~surveyed], self.tree.data, near[~surveyed], self.splines.nodes
        )
        table = np.ascontiguousarray(self.splines.through(table).transpose(1, 2, 0))
        values = self.values
        if isinstance(values, DiskArray):
            needed, near = np.unique(near, return_inverse=True)
            values = values[needed]
        mean, variance = field.krige(table, self.basis, values.reshape(len(values), self.ranges.size), near)
        shape = (len(targets), *self.ranges.shape)
        return mean.reshape(shape), variance.reshape(shape)

    def simulate(
        self, targets: np.ndarray, draws: np.ndarray, rng: np.random.Generator, *, known: bool
    ) -> np.ndarray:
        """Joint values (target, factor, draw): given the known places, or else fresh fields."""
        old = self.tree.data if known else self.tree.data[:0]
        distinct, which = np.unique(targets, axis=0, return_inverse=True)
        distance, index = self.tree.query(distinct)
        new = np.flatnonzero((distance > 0) | (not known))
        values = np.zeros((len(self.ranges), len(draws), len(old) + len(new)))
        values[..., : len(old)] = self.values[: len(old), :, draws].transpose(1, 2, 0)
        if len(new):
            new = new[spread_out(distinct[new])[0]]
            index[new] = len(old) + np.arange(len(new))
            low, high = self.splines.nodes[[0, -1]]
            places, bounds = np.r_[old, distinct[new]], (self.ranges.min(), self.ranges.max())
            table, near = tabulate(self.kernel, places, self.count, bounds, start=len(old))
            for at, position in np.ndenumerate((np.log(self.ranges[:, draws]) - low) / (high - low)):
                field.continue_field(values[at], rng.standard_normal(len(new)), position, table, near)
        return values[..., index[which]].transpose(2, 0, 1)
