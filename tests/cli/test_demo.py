import matplotlib.pyplot as plt
import numpy as np
from stated import stated_fit
from typer.testing import CliRunner

import jsdm
from jsdm.cli import app, demo
from jsdm.cli.report import NOT_CONVERGED


def test_the_demo_lists_and_maps_the_strongest_pairs_of_each_sign(tmp_path, monkeypatch):
    survey = jsdm.datasets.alpine_plants()
    names, loadings = survey.occurrences.columns, np.zeros((1, 64))
    loadings[0, :3] = 2.0, 1.5, -1.0
    effects = [jsdm.Spatial(1), jsdm.Local(1)]
    fit = stated_fit(survey, demo.FORMULA, effects, draws=5, spatial_loadings=loadings, local_loadings=0)
    monkeypatch.setattr(jsdm.Model, "fit", lambda *_, **__: fit)
    result = CliRunner().invoke(app, ["demo", "--out", str(tmp_path)])

    assert result.exit_code == NOT_CONVERGED, "ten stated draws cannot pass the verdict"
    lines = result.stdout.splitlines()
    assert lines[lines.index("Predictive check:") + 1].strip() == jsdm.check(fit, seed=1).sentences[0]
    assert jsdm.load(tmp_path / "fit.nc").draws.equals(fit.draws)
    for heading, pair in [("1 positive", names[[0, 1]]), ("2 negative", names[[0, 2]])]:
        assert lines[lines.index(f"The strongest of {heading} associations:") + 2].split()[:2] == list(pair)
    maps = {path.stem: plt.imread(path) for path in tmp_path.glob("*.png")}
    assert set(maps) == {"positive", "negative", "positive-given-spatial", "negative-given-spatial"}
    assert not np.array_equal(maps["positive"], maps["positive-given-spatial"])
