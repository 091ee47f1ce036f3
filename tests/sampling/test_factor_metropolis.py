import numpy as np

from jsdm.sampling.factor_metropolis import products


def test_products_of_innovations_add_up_over_many_units():
    rng = np.random.default_rng(0)
    factors, weights = rng.normal(size=(3, 600)), rng.normal(size=(2, 4, 600))
    neighbours = rng.integers(600, size=(4, 600), dtype=np.uint32)
    innovations = np.einsum("knu,fnu->kfu", weights, np.r_[factors, np.ones((1, 600))][:, neighbours])
    np.testing.assert_allclose(products(factors, weights, neighbours), innovations @ innovations.mT)
