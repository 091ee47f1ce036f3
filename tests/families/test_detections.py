"""Repeat visits, against plain PyMC, enumeration and quadrature."""

from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from modes import AS_WRITTEN
from scipy.special import log_ndtr, ndtr, ndtri
from scipy.stats import norm
from stated import small_survey, stated_fit, visited_survey

import jsdm
from jsdm.families import detection_cells
from jsdm.validation.held_out import predict_held_out

pytestmark = pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning", "ignore::jsdm.InputNotice")
WIND = jsdm.Detections("~ wind")


@pytest.mark.parametrize(("n_sites", "n_species", "lucks"), [(3, 1, 0), (400, 70, 1)])
@pytest.mark.parametrize("by_cell", [False, True])
def test_the_fused_likelihood_matches_plain_pymc(n_sites, n_species, lucks, by_cell):
    rng, counts = np.random.default_rng(0), np.resize([2, 0, 5, 1], n_sites)
    site, starts = np.repeat(range(n_sites), counts), np.r_[0, counts.cumsum()]
    seen = rng.choice(np.int8([1, 0, -1]), (len(site), n_species), p=[0.2, 0.7, 0.1])
    fixed, design = (np.float32(rng.normal(size=(2, n))) for n in (n_sites, len(site)))
    point = [rng.normal(size=(1, n_sites)), rng.normal(size=(3, n_species)), rng.uniform(0.6, 1, n_species)]
    point += [rng.normal(size=(2, n_species)), rng.normal(size=(lucks, len(site)))]
    inputs = factors, responses, sd, coefficients, luck = [pt.tensor(shape=(None,) * x.ndim) for x in point]
    mean, given = pt.concatenate([fixed, factors]).T @ responses, (coefficients, luck, design, starts)
    if by_cell:
        fused = WIND.cell_log_likelihood(
            seen, mean.astype("float32"), (sd + 0 * mean).astype("float32"), *given
        )
    else:
        fused = WIND.total_log_likelihood(seen, fixed, factors, responses, sd, *given)

    normal, of_site = pm.Normal.dist(), np.equal.outer(range(n_sites), site).astype(float)
    visits = pm.logcdf(normal, (2 * seen - 1) * (design.T @ coefficients + luck.sum(0)[:, None])) * (
        seen >= 0
    )
    present = pm.logcdf(normal, mean / sd) + of_site @ visits
    plain = pt.where(
        of_site @ (seen > 0) > 0, present, pt.logaddexp(present, pm.logcdf(normal, -mean / sd))
    ).sum()

    def evaluate(total):
        return pytensor.function(inputs, [total, *pytensor.grad(3 * total, inputs)], mode=AS_WRITTEN)(*point)

    for got, wanted in zip(evaluate(fused), evaluate(plain), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5 * np.abs(wanted).max(initial=0) + 1e-6)


@pytest.mark.parametrize(
    ("mean", "probit", "seen"), list(product([-40, -3, 0.5, 14, 40], [-30, 0.2, 2], [0, 1]))
)
def test_a_long_history_is_right_in_the_tails(mean, probit, seen):
    detections = np.int8(np.r_[seen, np.zeros(199)])[:, None]
    given = (
        detections,
        np.array([[probit]], float),
        np.zeros((0, 200)),
        np.ones((1, 200), np.float32),
        np.array([0, 200]),
    )
    value, slope, *_ = detection_cells.cell_log_likelihood(*np.float32([[[mean]], [[1]]]), *given)
    history = log_ndtr((2 * detections - 1) * probit).sum()
    wanted = np.logaddexp(log_ndtr(mean) + history, -np.inf if seen else log_ndtr(-mean))
    rise = np.exp(norm.logpdf(mean) + history - wanted) - (0 if seen else np.exp(norm.logpdf(mean) - wanted))
    assert (value, slope.item()) == pytest.approx((wanted, rise), rel=2e-5, abs=5e-5)


def hidden_by_shrubs(n_sites=300, n_species=8, luck=0.7):
    """Independent species with an occupancy of a half. Shrubs and bad mornings only hide them."""
    rng = np.random.default_rng(0)
    sites = pd.DataFrame({"shrubs": rng.normal(size=n_sites)}).rename_axis("site")
    visits = pd.DataFrame(product(range(n_sites), range(4)), columns=["site", "visit"])
    present = rng.random((n_sites, n_species)) < 0.5
    probit = 0.2 - 0.7 * sites["shrubs"].to_numpy().repeat(4) + rng.normal(0, luck, len(visits))
    seen = present.repeat(4, axis=0) & (rng.random((len(visits), n_species)) < ndtr(probit)[:, None])
    return jsdm.Survey(visits.join(pd.DataFrame(seen * 1).add_prefix("sp")), sites, visit="visit"), present


def test_what_only_hides_species_is_not_taken_for_their_habitat(tmp_path):
    survey, present = hidden_by_shrubs()
    assert survey.occurrences.corrwith(survey.sites["shrubs"]).mean() < -0.1
    model = jsdm.Model(survey, "~ shrubs", [jsdm.Local(1)], family=jsdm.Detections("~ shrubs"))
    options = {"seed": 1, "chains": 2, "draws": 120, "checkpoint": tmp_path / "fit.nc"}
    model.fit(**options)
    fit = model.fit(**options)  # from the file
    found = fit.idata.posterior
    for draws, truth in (
        (found["beta"], 0),
        (found["detection_beta"], [0.2, -0.7]),
        (found["luck_scale"], 0.7),
    ):
        sd = draws.std(("chain", "draw"))
        assert (abs(draws.mean(("chain", "draw")) - truth) < 4 * sd).all()
        assert (sd < 0.2).all()
    chances, unseen = jsdm.detection(fit)["present"].to_numpy(), survey.occurrences.to_numpy() == 0
    assert chances[unseen].sum() == pytest.approx(
        present[unseen].sum(), abs=4 * np.sqrt(present[unseen].sum())
    )
    assert jsdm.check(fit, seed=1).passed


def test_every_part_of_the_model_goes_with_detection(tmp_path):
    rng, plain = np.random.default_rng(0), small_survey(120, 6)
    sites = plain.sites.assign(route=np.arange(120) // 10, year=2000 + np.arange(120) % 6)
    traits = pd.DataFrame({"mass": np.linspace(-1, 1, 6)}, plain.occurrences.columns)
    slopes = traits["mass"].to_numpy()
    present = np.outer(sites["elevation"] - 1000, slopes) / 300 + rng.normal(size=(120, 6)) > 0
    visited = visited_survey(jsdm.Survey(pd.DataFrame(present * 1, *plain.occurrences.axes), sites))
    detections = visited.detections.mask(rng.random(visited.detections.shape) < 0.1)
    tree = "(((sp0:1,sp1:1):1,sp2:2):1,((sp3:1,sp4:1):1,sp5:2):1);"
    survey = jsdm.Survey(detections, sites, visits=visited.visits, traits=traits, tree=tree)
    effects = [jsdm.Group("route", factors=1), jsdm.Temporal("year", factors=1), jsdm.Local(1)]
    formulas = {"trait_formula": "~ mass", "association_formula": "~ rain"}
    model = jsdm.Model(survey, "~ elevation", effects, family=WIND, **formulas)
    model.fit(seed=1, chains=2, draws=100).save(tmp_path / "fit.nc")
    fit = jsdm.load(tmp_path / "fit.nc")
    found = fit.idata.posterior
    # Detection falls from 0.9 to 0.4 over winds of 0 to 5, which is about 0.3 a unit on the probit scale.
    wind, beta = (
        found["detection_beta_mean"].sel(detection_term="wind"),
        300 * found["beta"].sel(term="elevation"),
    )
    for draws, truth in (wind, -0.3), (beta, slopes):
        assert (abs(draws.mean(("chain", "draw")) - truth) < 4 * draws.std(("chain", "draw"))).all()
    assert (jsdm.trait_effects(fit).sel(term="elevation", stat="lower") > 0).all()
    lower, upper = jsdm.detection(fit)["occupancy"].sel(stat=["lower", "upper"]).mean("species")
    assert survey.occurrences.mean(axis=None) < lower < present.mean() < upper
    assert np.isfinite(jsdm.odds_ratios(fit, [("sp0", "sp1")])["correlation"]).all()
    assert np.isfinite(jsdm.loo(fit).elpd)
    assert not jsdm.check(fit, replicates=100, seed=1)["dispersion"]["flagged"].any()


def stated(survey, formula="~ 1", effects=(), **values):
    values = {"coefficients": 0.3, "detection_coefficients": -0.2, "luck_scale": 0.8} | values
    return stated_fit(survey, effects=list(effects), family=jsdm.Detections(formula), **values)


def test_detection_presence_and_visits_needed_follow_from_the_parameters():
    survey = visited_survey(small_survey())
    wind = survey.visits["wind"]
    fit = stated(survey, "~ wind", detection_coefficients=[[-0.2], [-0.5]], luck=0.4)
    probit = -0.2 - 0.5 * (wind - wind.mean()) / wind.std(ddof=0)
    found, chance = jsdm.detection(fit), ndtr(probit / np.hypot(1, 0.8))
    np.testing.assert_allclose(found["detection"], chance.mean(), rtol=1e-5)
    needed = int(found["visits_needed"][0, 1])
    miss = 1 - chance.groupby("site").mean()
    assert (miss**needed).mean() <= 0.05 < (miss ** (needed - 1)).mean()
    missed = ndtr(-probit - 0.4).groupby("site").prod().reindex(survey.sites.index)
    np.testing.assert_allclose(found["site_detection"][:, 0], 1 - missed, rtol=1e-5)
    missed *= ndtr(0.3)
    expected = survey.occurrences.mask(survey.occurrences == 0, missed / (missed + ndtr(-0.3)), axis=0)
    np.testing.assert_allclose(found["present"], expected, rtol=1e-5)
    shares = jsdm.detection(fit, summary=False)["occupancy"]
    errors = (shares - expected.mean().to_numpy()) / (
        np.sqrt((expected * (1 - expected)).sum()) / 40
    ).to_numpy()
    assert abs(errors.mean()) < 4 / np.sqrt(errors.size)
    assert abs(errors.std() - 1) < 4 / np.sqrt(2 * errors.size)
    at = jsdm.detection(fit, survey.visits[:3].reset_index(drop=True))["detection"]
    np.testing.assert_allclose(at.sel(stat="mean")[0], chance[:3], rtol=1e-5)
    np.testing.assert_allclose(jsdm.predict(fit), ndtr(0.3), rtol=1e-6)
    assert float(jsdm.simulate(fit, communities=100, seed=1).mean()) == pytest.approx(ndtr(0.3), abs=0.015)
    assert len(jsdm.plot.detection(found)) == 2
    assert len(jsdm.plot.map(found["present"])) == 6


def test_sites_that_hide_a_species_raise_the_visits_needed():
    survey = visited_survey(small_survey())
    survey.sites["shrubs"] = np.resize([-1.0, -1.0, 1.0, 1.0], 40)
    fit = stated(survey, "~ shrubs", detection_coefficients=[[0], [-ndtri(0.9)]], luck_scale=1e-6)
    # Half the sites give 0.9 a visit and half 0.1, so 0.9^n / 2 must be at most 0.05.
    assert (jsdm.detection(fit)["visits_needed"] == 22).all()
    at = jsdm.detection(fit, pd.DataFrame({"shrubs": [-1, 1]}))["visits_needed"]
    assert at.sel(stat="median")[0].values.tolist() == [2, 29]


def test_a_sites_score_matches_enumeration_and_quadrature():
    survey, loadings = visited_survey(small_survey(12, 3)), np.array([0.9, -0.6, 0.5])
    survey.occurrences.iloc[3, 1] = np.nan
    fit = stated(survey, effects=[jsdm.Local(1)], local_loadings=loadings, luck_scale=0.4)
    (nodes, weights), found = np.polynomial.hermite_e.hermegauss(30), predict_held_out(fit, fit.survey)
    weights, states = weights / weights.sum(), np.array(list(product([0, 1], repeat=3)))
    priors = ndtr((2 * states[..., None] - 1) * (0.3 + np.outer(loadings, nodes))).prod(1) @ weights
    for site, (_, seen) in enumerate(fit.survey.detections.groupby("site", sort=False)):
        chances = states[:, None, :, None] * ndtr(-0.2 + 0.4 * nodes)  # state, visit, species, luck
        seen = seen.to_numpy()[..., None]
        each = np.where(np.isnan(seen), 1, np.where(seen == 1, chances, 1 - chances))
        assert found.joint[site] == pytest.approx(np.log(priors @ (each.prod(2) @ weights).prod(1)), abs=0.02)
        assert found.marginal[site, 0] == pytest.approx(
            np.log(priors @ (each[:, :, 0] @ weights).prod(1)), abs=1e-5
        )
        ever = ndtr(0.3 / np.hypot(1, 0.9)) * (1 - ndtr(0.2 / np.hypot(1, 0.4)) ** len(seen))
        assert found.probability[site, 0] == pytest.approx(ever)
    np.testing.assert_allclose(jsdm.loo(fit).elpd_i.sel(site=survey.sites.index), found.joint, atol=1e-4)
    assert jsdm.loo(fit, presence=True).elpd > jsdm.loo(fit).elpd + 5


def test_a_held_out_visit_may_have_a_new_observer():
    survey = visited_survey(small_survey())
    survey.visits["observer"] = ["Ann"] * 3 + ["Bo", "Cy"] * 48 + ["Bo"]
    fit = stated(survey.some_sites(np.arange(1, 40)), "~ observer", detection_coefficients=[[-0.2], [1.0]])
    ever = ndtr(0.3) * (1 - ndtr(0.2 / np.hypot(1, 0.8)) ** 3)
    np.testing.assert_allclose(
        predict_held_out(fit, survey.some_sites(np.arange(1))).probability, ever, rtol=1e-6
    )


def test_check_finds_detection_that_differs_between_sites():
    survey, _ = hidden_by_shrubs(luck=0)
    result = jsdm.check(stated(survey, coefficients=0, detection_coefficients=0.9, luck_scale=0.01), seed=1)
    assert result["dispersion"]["flagged"].any()
    assert "more covariates in Detections()" in " ".join(result.sentences)


def test_check_finds_uneven_detection_at_the_values_that_fit_it_best():
    # A chance that is uniform between sites gives 1, 2 or 3 detections equally often. No single chance does,
    # but 0.634 has the same mean, and with this occupancy the same share of zeros.
    rng = np.random.default_rng(0)
    visits = pd.DataFrame(product(range(150), range(3)), columns=["site", "visit"])
    for chances, occupancy, flagged in (rng.random((150, 10)), 0.634, True), (0.634, 0.5, False):
        seen = rng.random((450, 10)) < (chances * (rng.random((150, 10)) < occupancy)).repeat(3, axis=0)
        survey = jsdm.Survey(visits.join(pd.DataFrame(seen * 1).add_prefix("sp")), visit="visit")
        fit = stated(survey, coefficients=0, detection_coefficients=ndtri(0.634), luck_scale=0.01)
        result = jsdm.check(fit, replicates=100, seed=1)
        assert result["uneven_detection"]["flagged"] == flagged
        assert ("Detection differs between sites more" in " ".join(result.sentences)) == flagged
    assert len(jsdm.plot.check(result, "uneven_detection")) == 1


def test_what_cannot_be_separated_is_said():
    survey = visited_survey(small_survey(100, 3))
    with pytest.warns(
        jsdm.InputNotice, match="cannot separate a miss from an absence: 'sp1' would be missed"
    ):
        found = jsdm.detection(stated(survey, detection_coefficients=[0.5, -2, 0.5]))
    assert found["separable"].values.tolist() == [True, False, True]
    first = survey.detections.xs(1, level="visit", drop_level=False).reset_index()
    with pytest.raises(jsdm.InputError, match="No site was visited twice, so the data cannot separate"):
        jsdm.Model(jsdm.Survey(first, visit="visit"), family=jsdm.Detections())
    with pytest.warns(jsdm.InputNotice, match=r"repeat visits.*family=jsdm.Detections\(\)"):
        jsdm.Model(survey)


def test_refusals(fit):
    survey = visited_survey(small_survey())
    with pytest.raises(jsdm.InputError, match="Detections needs repeat visits"):
        jsdm.Model(fit.survey, family=WIND)
    with pytest.raises(jsdm.InputError, match="no model of detection"):
        jsdm.detection(fit)
    with pytest.raises(jsdm.InputError, match=r"Unknown covariate of detection: 'wnd'. Did you mean 'wind'"):
        jsdm.Model(survey, family=jsdm.Detections("~ wnd"))
    with pytest.raises(jsdm.InputError, match="the survey's zeros are not absences"):
        jsdm.predict(stated(survey), observed="sp0")
    survey.visits.iloc[1, 0] = np.nan
    with pytest.raises(jsdm.InputError, match="'wind' is missing for visit '2 to s0'"):
        jsdm.Model(survey, family=WIND)
