"""The priors of the coefficients. Each effect carries its own."""

from dataclasses import dataclass, fields
from numbers import Real

from jsdm.errors import InputError, require_positive

SIGNAL = "phylogenetic_signal"
SCALE_LOG_SD = 0.6
"""A prior that let a scale reach 0 would have a long, flat tail there, in which chains get lost."""
SPECIES_SPREAD = 0.6
FACTOR_SPREAD = 0.7
"""With one scale for all factors, none can fade, and a pattern can only jump from one effect to another."""
CHANGE_LOG_SD = 0.9


def describe_scales(median: float, spread: float) -> list[str]:
    """The priors of an effect's scale and of the species' own, for people."""
    own = f"scale × LogNormal({-(spread**2):.3g}, {spread:g})" if spread else "scale"
    return [f"a species' scale ~ {own}", f"scale ~ LogNormal(log {median:g}, {SCALE_LOG_SD:g})"]


def require_spread(name: str, value: object) -> None:
    """Refuse all but a number from 0 to 2."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 2:
        raise InputError(f"{name}= must be a number from 0 to 2, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Priors:
    """Priors for the coefficients of standardised terms, on the probit scale.

    For each term, the species' coefficients lie around a community mean, with a spread that is
    learnt too. A spread is log-normal, because species never respond exactly alike.

    Parameters
    ----------
    mean_sd, slope_mean_sd : float
        The standard deviation of the normal prior, centred on 0, of the community mean: for the intercept,
        and for every other term. A wide one for slopes says that all species come and go together.
    intercept_spread, slope_spread : float
        The prior median of the spread between species, for the intercept and for every other term.
    intercept_spread_log_sd, slope_spread_log_sd : float
        The prior standard deviation of the log of each.
    slope_tails : float
        How heavy the tails of the slopes are about their expected values, so that a species can differ from
        all the rest. A departure is sinh(slope_tails × a standard normal), scaled to the spread: Johnson's
        S_U distribution. With 0 it is normal, as the intercepts' always is.
    marginal : bool
        Whether each species' coefficients are measured in its own latent standard deviation, effects
        included, over the geometric mean of all species'. The priors are then on its response curves. With
        `False`, small loadings also make a species rare, so rare species' associations come out too weak.
    trait_sd : float
        The standard deviation of the normal prior, centred on 0, of each standardised trait's effect on each
        coefficient. With traits, a spread is what they leave unexplained.
    signal_alpha, signal_beta : float
        The two parameters of the beta prior on the phylogenetic signal. By default it is uniform from 0 to 1.
    change_scale, own_change_scale : float
        With `association_formula=`, how far associations change with each standardised term: the prior median
        of the standard deviation of the loadings' changes, and the scale of the Student's t prior on the
        change in a lone pair's or guild member's strength. A pair's correlation changes by about half that.

    Raises
    ------
    InputError
        If `slope_tails` is not from 0 to 2, `marginal` is not True or False, or another setting
        is not a positive number.

    Examples
    --------
    >>> model = jsdm.Model(survey, "~ slope", priors=jsdm.Priors(slope_spread=0.25))
    """

    mean_sd: float = 2.0
    slope_mean_sd: float = 0.5
    intercept_spread: float = 1.0
    intercept_spread_log_sd: float = 0.4
    slope_spread: float = 0.5
    slope_spread_log_sd: float = 0.75
    slope_tails: float = 0.7
    marginal: bool = True
    trait_sd: float = 0.5
    signal_alpha: float = 1.0
    signal_beta: float = 1.0
    change_scale: float = 0.05
    own_change_scale: float = 0.2

    def __post_init__(self) -> None:
        if not isinstance(self.marginal, bool):
            raise InputError(f"marginal= is True or False, not {self.marginal!r}.")
        require_spread("slope_tails", self.slope_tails)
        for setting in fields(self):
            if setting.name not in ("marginal", "slope_tails"):
                require_positive(setting.name, getattr(self, setting.name))

    def describe(self) -> list[str]:
        """The priors, a line each."""
        slopes = f"JohnsonSU(community mean, spread, tails={self.slope_tails:g})"
        return [
            "intercept ~ Normal(community mean, spread), for each species",
            f"slope ~ {slopes if self.slope_tails else 'Normal(community mean, spread)'}, "
            "for each species and standardised term",
            *["both in units of the species' latent sd, relative to the community's"] * self.marginal,
            f"community mean intercept ~ Normal(0, {self.mean_sd:g})",
            f"community mean slope ~ Normal(0, {self.slope_mean_sd:g})",
            f"intercept spread ~ LogNormal(log {self.intercept_spread:g}, {self.intercept_spread_log_sd:g})",
            f"slope spread ~ LogNormal(log {self.slope_spread:g}, {self.slope_spread_log_sd:g})",
        ]
