"""The plots of checks and explanations show the numbers that they are given."""

from itertools import combinations, pairwise

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_rgba
from matplotlib.text import Text
from stated import small_survey, stated_fit

import jsdm
from jsdm import InputError, plot
from jsdm.plot.style import NEGATIVE, POSITIVE, UNSURE

ODD = "_a $\\nosuch$"


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fit():
    """Twelve species, one of them with a name that Matplotlib would take for mathematics."""
    plain = small_survey(40, 12)
    survey = jsdm.Survey(plain.occurrences.rename(columns={"sp0": ODD}), plain.sites, coords=("x", "y"))
    return stated_fit(survey, "~ elevation + habitat")


def texts(ax):
    ax.figure.draw_without_rendering()
    return [text.get_text() for text in ax.figure.findobj(Text)]


def test_check(fit):
    result = jsdm.check(fit, replicates=100, seed=1, cores=1)
    axes = plot.check(result)
    assert len(axes) == len(axes[0].figure.axes) == 9
    prevalence = result["prevalence"]
    assert 0 < prevalence["flagged"].sum() < 12
    for dots, which in zip(axes[0].collections, (~prevalence["flagged"], prevalence["flagged"]), strict=True):
        np.testing.assert_allclose(np.sort(dots.get_offsets()[:, 1]), np.sort(prevalence["observed"][which]))
    assert f"p = 0.0099; {int(prevalence['flagged'].sum())} of 12 flagged" in texts(axes[0])
    (own,) = plot.check(result, "c_score", ax=plt.subplots()[1])
    assert own.lines[0].get_xdata()[0] == result["c_score"]["observed"]
    assert sum(bar.get_height() for bar in own.patches) == 100


def test_shares_of_variance(fit):
    result = jsdm.partition_variance(fit)
    ax = plot.partition_variance(result)
    names = [label.get_text() for label in ax.get_yticklabels()]
    means = result.sel(species=names, stat="mean")
    for bars in ax.patches:
        ends, _, starts = bars.get_data()
        np.testing.assert_allclose(ends - starts, means.sel(component=bars.get_label()))
    assert len({bars.get_facecolor() for bars in ax.patches}) == 6
    assert (np.diff(means.sel(component=["elevation", "habitat"]).sum("component")) < 0).all()
    assert {ODD, f"local, {float(means.sel(component='local').mean()):.0%}"} <= set(texts(ax))
    assert plot.partition_variance(result.sel(species="sp3")).get_yticklabels()[0].get_text() == "sp3"


def test_parts_of_associations(fit):
    result = jsdm.partition_associations(fit)
    means = result.sel(stat="mean").to_numpy()
    ax = plot.partition_associations(result[:11])
    spans = np.array([[[bar.get_x(), bar.get_width()] for bar in bars] for bars in ax.containers])
    np.testing.assert_allclose(spans[..., 1].T, means[:11, :3])
    np.testing.assert_allclose(spans.sum(-1).max(0, initial=0), np.maximum(means[:11, :3], 0).sum(1))
    assert f"{ODD} × sp1" in texts(ax)
    cloud = plot.partition_associations(result).collections[0].get_offsets()
    np.testing.assert_allclose(cloud, np.c_[means[:, 0], means[:, 1:3].sum(1)])


def test_coefficients(fit):
    result = jsdm.coefficients(fit)
    axes = plot.coefficients(result)
    assert ODD in texts(axes[0])
    median, lower, upper = result.sel(term="elevation", stat=["median", "lower", "upper"]).to_numpy().T
    dots = axes[1].collections[1]
    np.testing.assert_allclose(dots.get_offsets()[:, 0], median)
    expected = np.select([lower > 0, upper < 0], [POSITIVE, NEGATIVE], UNSURE)
    np.testing.assert_allclose(dots.get_facecolors(), [to_rgba(colour) for colour in expected])
    for ax in axes:
        boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
        assert len(boxes) > 1
        assert not any(box.overlaps(after) for box, after in pairwise(boxes))


def test_many_species_are_drawn_without_names():
    fit = stated_fit(small_survey(40, 90), "~ rain", [jsdm.Local(2)], draws=4)
    result = jsdm.coefficients(fit)
    ax = plot.coefficients(result)[1]
    np.testing.assert_allclose(ax.lines[1].get_xdata(), np.sort(result[:, 1, 1])[::-1])
    assert not ax.get_yticklabels()
    assert not plot.partition_variance(jsdm.partition_variance(fit)).get_yticklabels()
    assert (
        plot.partition_associations(jsdm.partition_associations(fit)).collections[0].get_array().sum() == 4005
    )


def test_curves(fit):
    result = jsdm.correlogram(fit)
    lines = plot.correlogram(result).collections[0].get_segments()
    np.testing.assert_allclose(np.array(lines)[..., 1], result.sel(stat="median"))
    assert ODD in texts(plot.correlogram(result.sel(species=ODD)))
    responses = jsdm.predict(fit, jsdm.gradient(fit, "elevation"), species=["sp5", ODD, "sp2", "sp3"])
    axes = plot.gradient(responses, separate=True)
    assert [ax.get_title() for ax in axes] == ["sp5", ODD, "sp2", "sp3"]
    assert len({ax.get_ylim() for ax in axes}) == 1
    np.testing.assert_allclose(axes[2].lines[0].get_ydata(), responses.sel(species="sp2", stat="median"))
    assert "Probability of presence" in texts(axes[0])


def test_ordination(fit):
    result, rain = jsdm.ordination(fit), fit.survey.sites["rain"]
    sites, species = plot.ordination(result, (3, 1), colour=rain[::-1])
    means = result.sel(stat="mean", axis=[3, 1])
    np.testing.assert_allclose(sites.collections[0].get_offsets(), means["site_score"])
    np.testing.assert_allclose(sites.collections[0].get_array(), rain)
    assert sites.get_xlabel() == f"Axis 3 ({float(means['share'][0]):.0%})"
    names = [text for text in species.texts if text.get_text() in result["species"]]
    assert ODD in texts(species)
    assert len(names) > 8
    for name in names:
        np.testing.assert_allclose(name.xy, means["loading"].sel(species=name.get_text()))
    assert not any(a.get_window_extent().overlaps(b.get_window_extent()) for a, b in combinations(names, 2))
    (mapped,) = plot.map(result["site_score"].sel(axis=2))
    np.testing.assert_allclose(mapped.collections[0].get_offsets(), fit.survey.sites[["x", "y"]])


def test_an_ordination_with_one_axis():
    fit = stated_fit(small_survey(), "~ 1", [jsdm.Local(1)])
    sites = plot.ordination(jsdm.ordination(fit), colour=fit.survey.sites["habitat"])[0]
    scores, ranks = np.asarray(sites.collections[0].get_offsets()).T
    np.testing.assert_array_equal(ranks[scores.argsort()], np.arange(40) + 1)
    assert {"bog", "heath", "wood", "Rank"} <= set(texts(sites))


def test_refusals_leave_no_figure(fit):
    shares, axes = jsdm.partition_variance(fit), jsdm.ordination(fit)
    for draw, message in [
        (lambda: plot.check(fit), "jsdm.check, not Fit"),
        (lambda: plot.partition_variance(shares.sel(stat="mean")), "over 'species', 'component', 'stat'"),
        (lambda: plot.partition_variance(jsdm.partition_variance(fit, summary=False)), "not draws"),
        (lambda: plot.partition_associations(shares), "jsdm.partition_associations"),
        (lambda: plot.coefficients(shares), "jsdm.coefficients"),
        (lambda: plot.coefficients(jsdm.coefficients(fit), ax=[]), "must hold 4"),
        (lambda: plot.correlogram(shares), "jsdm.correlogram"),
        (lambda: plot.ordination(axes["loading"]), "whole Dataset"),
        (lambda: plot.ordination(axes, (1, 99)), "Unknown axis: '99'"),
        (lambda: plot.ordination(axes, colour="rain"), "colour= is a Series"),
        (lambda: plot.ordination(axes, colour=fit.survey.sites["rain"][1:]), "lacks the site 's0'"),
    ]:
        with pytest.raises(InputError, match=message):
            draw()
    assert not plt.get_fignums()
