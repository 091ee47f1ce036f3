"""jsdm's default model in plain PyMC: a dense Gaussian process, no custom Op and no special coordinates."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.spatial.distance import cdist

import jsdm


def plain_model(model: jsdm.Model, *, centred: bool = True) -> pm.Model:
    """The twin of a model with `Spatial` (exponential), `Patches` and `Local`, and at most one lone pair.

    Centred, its variables are jsdm's own. Otherwise they are textbook standard normal offsets, which NUTS
    needs in order to sample it.
    """
    spatial, patches, local = model.specification.effects[:3]
    arrays, design = model.specification.arrays, model.specification.design.matrix
    records, points = model.survey.occurrences.to_numpy(), model.survey.sites[["x", "y"]].to_numpy()
    places, (n_sites, n_species) = arrays["spatial_places"].to_numpy(), records.shape
    distance, intercept = cdist(places, places), np.arange(design.shape[1]) == 0

    def normal(name: str, mean: object, sd: object, rows: int) -> pt.TensorVariable:
        if centred:
            return pm.Normal(name, mean, sd, shape=(rows, n_species))
        return pm.Deterministic(name, mean + sd * pm.Normal(f"{name}_offset", shape=(rows, n_species)))

    def scale(effect: str) -> pt.TensorVariable:
        return pm.LogNormal(f"{effect}_scale", np.log(0.5), 0.6)

    def multiples(effect: str) -> pt.TensorVariable:
        return pm.LogNormal(f"{effect}_species_scales", -0.36, 0.6, shape=n_species)

    def scales(effect: jsdm.Spatial | jsdm.Local) -> pt.TensorVariable:
        sd, spread = scale(effect.name), effect.factor_spread
        if spread and effect.factors > 1:
            own = pm.LogNormal(
                f"{effect.name}_factor_scales", np.linspace(spread, -spread, effect.factors), spread
            )
            sd *= own[:, None] / pt.sqrt((own**2).mean())
        return sd

    def johnson(name: str, mean: object, spread: object) -> pt.TensorVariable:
        """Normal intercepts, and slopes with heavy tails."""
        tails = np.where(intercept, 1e-6, 0.7)[:, None]
        width, shape = spread * np.sqrt(2 / np.expm1(2 * tails**2)), (len(intercept), n_species)
        if not centred:
            return pm.Deterministic(
                name, mean + width * pt.sinh(tails * pm.Normal(f"{name}_offset", shape=shape))
            )
        value = pm.Flat(name, shape=shape)
        normal = pt.arcsinh((value - mean) / width) / tails
        pm.Potential(
            f"{name}_prior",
            pm.logp(pm.Normal.dist(), normal) - pt.log(width * tails * pt.cosh(tails * normal)),
        )
        return value

    def field(factor: int, reach: pt.TensorVariable) -> pt.TensorVariable:
        covariance = pt.exp(-distance / reach)
        if centred:
            return pm.MvNormal(f"field_{factor}", np.zeros(len(places)), covariance)
        return pt.linalg.cholesky(covariance) @ pm.Normal(f"field_{factor}_offset", shape=len(places))

    with pm.Model() as plain:
        mean = pm.Normal("community_mean", 0, np.where(intercept, 2, 0.5))
        spread = pm.LogNormal("spread", np.log(np.where(intercept, 1, 0.5)), np.where(intercept, 0.4, 0.75))

        position = pm.Beta("spatial_position", 4, 4, shape=spatial.factors)
        ranges = spatial.range[0] * (spatial.range[1] / spatial.range[0]) ** position
        fields = pt.stack([field(factor, ranges[factor]) for factor in range(spatial.factors)], axis=1)
        spatial_sd = scales(spatial)
        loadings = normal("spatial_loadings", 0, spatial_sd * multiples("spatial"), spatial.factors)
        latent = fields[cdist(points, places).argmin(1)] @ loadings

        power = np.exp(arrays["patches_log_power"].to_numpy()) ** pm.Beta("patches_decay", 2, 2)
        sd = scale("patches") * pt.sqrt(power / power.sum())
        patterns = patches.basis(arrays, points)[0]
        weights = normal("patches_loadings", 0, sd[:, None] * multiples("patches"), patches.patterns)

        factors = pm.Normal("local_factors", shape=(local.factors, n_sites))
        if local.nugget:
            loadings = pm.Deterministic("local_loadings", loadings * scales(local) / spatial_sd)
        else:
            loadings = normal("local_loadings", 0, scales(local) * multiples("local"), local.factors)
        local_part = factors.T @ loadings
        shared = (latent + local_part).var(0) if local.nugget else latent.var(0) + local_part.var(0)
        latent_sd = pt.sqrt(1 + shared + (patterns @ weights).var(0))
        units = latent_sd / latent_sd.prod() ** (1 / n_species)
        latent += local_part + patterns @ weights
        noise = pt.ones(n_species)
        if local.own_factors:
            (pair,) = (model.survey.occurrences.columns.get_indexer(names) for names in local.own_factors)
            own, strength = (
                pm.Normal("local_own_factors", shape=(1, n_sites)),
                pm.Normal("local_own_strengths", 0, 1.5, shape=1),
            )
            both = pt.concatenate([strength, pt.sqrt(strength**2 + 0.25)])
            noise = noise[pair].set(1 / pt.sqrt(1 + both**2))
            latent = latent[:, pair].inc(own.T * both * noise[pair])
        expected = units * mean[:, None] - intercept[:, None] * latent.mean(0)
        latent += design @ johnson("coefficients", expected, units * spread[:, None])
        pm.Potential("occurrences", pm.logcdf(pm.Normal.dist(), (2 * records - 1) * latent / noise).sum())
    return plain
