"""The methods of one fit, in words."""

import json
import textwrap
from collections.abc import Iterator

import numpy as np

from jsdm.posterior.fit import Fit, require_fit
from jsdm.reporting import references
from jsdm.reporting.model_sentences import model_sentences
from jsdm.sampling.diagnosis import Diagnosis, judge, warned
from jsdm.sampling.run import saved_request
from jsdm.words import counted

_WIDTH = 100


class _Text(str):
    """Text that a notebook or a prompt shows as it reads, without quotes or escapes."""

    def __repr__(self) -> str:
        return "\n".join(textwrap.fill(line, _WIDTH, break_on_hyphens=False) for line in self.splitlines())


def methods(fit: Fit) -> str:
    """Write a methods paragraph that is true of this fit, with its priors and references.

    It gives the data, the model, what the records chose, the sampler, its warm-up and draws, the diagnostics
    and the versions that made the fit. What jsdm cannot know is left for you, in square brackets.

    Parameters
    ----------
    fit : Fit

    Returns
    -------
    str
        The paragraph on one line, then the priors and the references. If the chains have not converged, it
        says so and warns.

    Raises
    ------
    InputError
        If `fit` is not a `Fit`.

    Examples
    --------
    >>> print(jsdm.methods(fit))
    We analysed 64 species at 300 sites ...
    """
    require_fit(fit)
    verdict = judge(fit)
    warned(fit, verdict)
    sampling = _by_hmsc if fit.made_by_hmsc else _by_jsdm if "sampler" in fit.idata else _by_the_user
    paragraph = " ".join([*model_sentences(fit), *sampling(fit), *_diagnostics(fit, verdict)])
    parts = [" ".join(paragraph.split())]
    if not fit.made_by_hmsc:
        parts.append("Priors\n" + fit.specification.describe().partition("\n")[2])
    cited = [entry for name, entry in references.REFERENCES.items() if name in paragraph]
    return _Text("\n\n".join([*parts, "\n".join(["References", *cited])]))


def _software(fit: Fit) -> str:
    versions = json.loads(fit.idata.attrs.get("versions", "{}"))
    jsdm, pymc = (versions.get(name, "[version not recorded]") for name in ("jsdm", "pymc"))
    return f"The model was built with jsdm {jsdm} and PyMC {pymc} ({references.PYMC})."


def _kept(fit: Fit) -> str:
    chains, draws = fit.draws.sizes["chain"], fit.draws.sizes["draw"]
    return counted(draws, "draw") + (f" of each, {chains * draws:,} in all" if chains > 1 else "")


def _by_jsdm(fit: Fit) -> Iterator[str]:
    request, sampler, statistics = saved_request(fit.idata), fit.idata["sampler"], fit.idata["sample_stats"]
    chains, state = fit.draws.sizes["chain"], json.loads(sampler.attrs["state"])
    made = int(statistics["transitions"].sum()) // chains
    seed = "" if request.seed is None else f", seed {request.seed}"
    yield "The priors are listed below."
    yield _software(fit)
    yield (
        f"We ran {counted(chains, 'chain')} of Hamiltonian Monte Carlo (target acceptance rate "
        f"{state['target_accept']:g}{seed}) for {int(sampler['age']) - made:,} warm-up and {made:,} further "
        f"iterations, and kept {_kept(fit)}."
    )
    if "step_multiple" in state:  # earlier releases, which did not store it, made no second attempts
        yield "A trajectory with a large energy error was repeated in shorter steps, by delayed rejection."
    if any(str(name).endswith("_factors") for name in fit.draws):
        yield "Each iteration ended with Metropolis moves of the factors, loadings and their scales."
    if fit.cut_short:
        yield "Sampling was interrupted before it was complete."
    elif request.draws is None:
        yield "The length of the run was not fixed in advance, but set by convergence checks during sampling."


def _by_the_user(fit: Fit) -> Iterator[str]:
    yield "The priors are listed below [correct them and the model, if you edited it in PyMC]."
    yield _software(fit)
    yield (
        f"We ran {counted(fit.draws.sizes['chain'], 'chain')} of [the sampler and its warm-up, which jsdm "
        f"did not run], and kept {_kept(fit)}."
    )


def _by_hmsc(fit: Fit) -> Iterator[str]:
    run = json.loads(fit.idata.attrs["hmsc"])
    version, read_by = run["version"] or "[version not recorded]", json.loads(fit.idata.attrs["versions"])
    transient, thin = (
        f"{run[name]:,}" if name in run else "[not recorded]" for name in ("transient", "thin")
    )
    if fit.specification.effects:
        yield "Each number of factors is the largest that any chain had."
    yield f"The model was fitted with the R package Hmsc {version} ({references.HMSC}), under [its priors]."
    yield (
        f"We ran {counted(fit.draws.sizes['chain'], 'chain')} of its Gibbs sampler, with {transient} "
        f"transient iterations and a thinning interval of {thin}. We analysed {_kept(fit)}, with jsdm "
        f"{read_by['jsdm']}."
    )


def _diagnostics(fit: Fit, verdict: Diagnosis) -> Iterator[str]:
    table = verdict.table
    if table["r_hat"].notna().any():
        # Rounded against the fit, so that no bound that is stated is crossed.
        worst = np.ceil(1000 * table["r_hat"].max()) / 1000
        bulk, tail = (np.floor(table[name].min()) for name in ("effective_size", "tail_effective_size"))
        pairs = ", a sample of correlations" if table["other"].notna().any() else ""
        yield (
            f"Among {len(table):,} quantities (standardised coefficients{pairs} and the model's other "
            f"identified parameters), the largest rank-normalised split R-hat ({references.R_HAT}) was "
            f"{worst:.3f}, and the smallest effective sample sizes were {bulk:,.0f} in the bulk and "
            f"{tail:,.0f} in the tails."
        )
    if "sample_stats" in fit.idata:
        diverged = verdict.divergences or "none"
        yield f"Of {verdict.transitions:,} transitions after warm-up, {diverged} diverged."
    if not verdict.converged:
        yield "The chains had NOT converged."
