"""Draw the README's picture: python docs/make_odds_ratio_map.py"""

from pathlib import Path

import jsdm

survey, grid = jsdm.datasets.alpine_plants(), jsdm.datasets.alpine_grid()
formula = "~ poly(degree_days, 2) + poly(moisture, 2) + radiation + slope + topography"
fit = jsdm.Model(survey, formula, association_formula="~ degree_days").fit(seed=1)
pair, fit = jsdm.pairs(fit).head(1), fit.thin(125)
surface = jsdm.odds_ratios(fit, pair, grid)
axes = jsdm.plot.odds_ratio_map(surface, split=False)
axes[0, 0].figure.savefig(Path(__file__).with_name("odds-ratio-map.png"), dpi=170)
