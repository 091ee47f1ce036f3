"""`jsdm demo`: a whole analysis of the Alpine plants."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jsdm.cli.figures import save_plot
from jsdm.cli.outputs import require_folder
from jsdm.cli.report import NOT_CONVERGED, advise, say, say_check

if TYPE_CHECKING:
    from jsdm.posterior.fit import Fit

FORMULA = "~ poly(degree_days, 2) + poly(moisture, 2) + radiation + slope + topography"

_LISTED, _MAPPED = 5, 2
_MAPPED_DRAWS = 125  # of each chain
_COLUMNS = ["species_a", "species_b", "correlation", "odds_ratio", "shared_sites", "expected_sites"]


def demo(
    out: Annotated[Path, typer.Option(help="The folder for the maps and the fit.")] = Path("demo"),
) -> None:
    """Fit a survey of Alpine plants, list its strongest associations and map their odds ratios."""
    require_folder(out)
    import jsdm

    model = jsdm.Model(jsdm.datasets.alpine_plants(), FORMULA)
    say(f"{model}\n")
    fit = model.fit(seed=1)
    diagnosis = jsdm.diagnose(fit)
    advise(diagnosis)
    fit.save(out / "fit.nc")
    say(f"Wrote {out / 'fit.nc'}")
    say_check(fit, seed=1)
    _report(fit, out)
    if not diagnosis.converged:
        raise typer.Exit(NOT_CONVERGED)


def _report(fit: "Fit", out: Path) -> None:
    """List and map the strongest pairs of each sign in a fit of the Alpine plants."""
    import jsdm

    ranked, grid, fit = jsdm.pairs(fit), jsdm.datasets.alpine_grid(), fit.thin(_MAPPED_DRAWS)
    for kind, sign in (("positive", 1), ("negative", -1)):
        strongest = ranked[ranked["sign"] == sign]
        say(f"\nThe strongest of {len(strongest)} {kind} associations:")
        say(strongest[_COLUMNS].head(_LISTED).round(2).to_string(index=False))
        pairs = strongest.head(_MAPPED)
        both = jsdm.joint_probabilities(fit, pairs, grid)
        for given, name in (((), f"{kind}.png"), ("spatial", f"{kind}-given-spatial.png")):
            surface = jsdm.odds_ratios(fit, pairs, grid, given=given)
            save_plot(jsdm.plot.odds_ratio_map, surface, both, path=out / name, units="m")
            say(f"Wrote {out / name}")
