"""One run of the sampler: warm up, draw until the verdict is good, and keep what there is if stopped."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import asdict, dataclass, replace
from functools import partial
from os import PathLike
from typing import Any, Self

import numpy as np
import xarray as xr
from tqdm import tqdm

from jsdm.cores import on_one_thread
from jsdm.errors import ConvergenceWarning, InputError, warn
from jsdm.memory import require_memory
from jsdm.model.graph import build
from jsdm.model.specification import Specification
from jsdm.posterior.fit import Fit, with_weak_pairs
from jsdm.posterior.storage import DOUBTFUL_PAIRS
from jsdm.progress import progress_bar, ticking
from jsdm.sampling.chains import Chains, step_correction
from jsdm.sampling.checkpoint import Checkpoint
from jsdm.sampling.diagnosis import Diagnosis, judge, warned
from jsdm.sampling.store import Store
from jsdm.sampling.stretches import Each, in_turn, on_cluster, on_threads
from jsdm.sampling.transition import Transition

CHECKS = (160, 240, 320, 400, 500, 640, 800, 1_000, 1_280, 1_600, 2_000, 2_560, 3_200, 4_000, 5_600, 8_000)
"""The transitions of each chain at which an open-ended run is judged."""
CHECKPOINT_SECONDS = 45.0

_KEPT = 500  # the most draws that an open-ended run keeps of each of four chains or more
_WORK = 16_000  # and the most transitions that it makes, counted in the shortest trajectories
_CAUTION = (0.9, 0.97, 0.995)  # the acceptance rates tried in turn against divergences
# Along a direction that mixes slowly, a trajectory twice as long is worth up to four short ones.
_PATIENCE, _MOST_DOUBLINGS = 1_500, 5
_BLOCK_SECONDS = 0.25
_USUAL = 1_000  # transitions of each chain, until the first verdict tells more
_SET_UP_BYTES = 64  # for each record, and each product of terms, in the pilot


@dataclass(frozen=True)
class Request:
    """What the user asked for. With `draws` None, the run is open-ended."""

    seed: int | None
    chains: int
    draws: int | None
    tune: int
    target_accept: float


@dataclass
class State:
    """Beside the draws and the chains, all that a run needs to go on."""

    entropy: int
    target_accept: float
    warmed: int = 0
    doublings: int = 0
    step_multiple: float = 1.0
    """Of the step that warm-up found."""
    thin: int = 1
    stale: bool = False
    """Whether the draws are from before a new beginning. They are kept until there are others."""
    tuned: bool = False
    """Whether the tuning is final, as it is once the chains have passed the verdict."""


class Run:
    """A run of the sampler on one model."""

    def __init__(self, specification: Specification, request: Request, state: State | None = None) -> None:
        self.specification, self.request = specification, request
        entropy = int(np.random.SeedSequence(request.seed).entropy)  # type: ignore[arg-type]
        self.state = state or State(entropy, request.target_accept)
        (n_sites, n_species), n_terms = (
            specification.survey.occurrences.shape,
            len(specification.design.terms),
        )
        require_memory(
            _SET_UP_BYTES * (n_sites * n_species + (n_sites / 8 + n_species) * n_terms**2),
            f"a model of {n_sites:,} sites, {n_species:,} species and {n_terms:,} terms",
            "Leave out the rarest species, or fit the regions one by one.",
        )
        self._model = build(specification)
        self._share = 4 / min(request.chains, 4)  # fewer chains must each do more
        capacity = request.draws or int(_KEPT * self._share)
        self._store = Store(self._model, request.chains, capacity, self.state.thin)
        self._chains: Chains | None = None
        self._earlier, self._extending = xr.Dataset(), False
        self._diagnosis: Diagnosis | None = None
        self._expected = request.draws or _USUAL
        """How many transitions each chain will probably have to make, for the progress bar."""

    @classmethod
    def continuing(cls, specification: Specification, idata: xr.DataTree, more: int | None = None) -> Self:
        """The run that left `idata`: to be finished, or to make `more` draws."""
        if idata.attrs.get(DOUBTFUL_PAIRS):
            raise InputError(
                "This fit gave its doubtful pairs a prior that jsdm no longer has, so its chains cannot go "
                "on. Fit the model again."
            )
        request, state = saved_request(idata), _saved_state(idata)
        if more is not None:
            request = replace(request, draws=idata["variables"].sizes["draw"] + more)
            # The spacing is that of the kept draws, which `Fit.thin` may have widened.
            spacing = round(float(idata["sample_stats"]["transitions"].isel(draw=slice(-20, None)).median()))
            state = replace(state, stale=False, thin=spacing)
        run = cls(specification, request, state)
        run._store.restore(idata["variables"].to_dataset(), idata["sample_stats"].to_dataset())
        run._extending = more is not None
        run._earlier = idata["sampler"].to_dataset()
        return run

    @on_one_thread
    def finish(
        self, *, cores: int, progress: bool, checkpoint: str | PathLike | None = None, client: Any = None
    ) -> Fit:
        """Sample to the end. An interrupt after warm-up returns the draws so far."""
        self._show, self._saved = progress, time.monotonic()
        self._checkpoint = None if checkpoint is None else Checkpoint(checkpoint)
        self._write()  # so that a path that cannot be written fails now
        try:
            self._sample(cores, client)
            with ticking("Weak pairs", show=progress):
                fit = with_weak_pairs(self._fit(cut_short=False))
        except Exception:  # such as a cluster that has gone
            self._save()
            raise
        except KeyboardInterrupt:
            self._save()
            if not self._store.count:
                raise
            fit = with_weak_pairs(self._fit(cut_short=True))
            warn(f"Sampling was interrupted, so the fit is cut short. {judge(fit)}", ConvergenceWarning)
            return fit
        self._save(fit)
        return warned(fit, self._diagnosis)

    def _sample(self, cores: int, client: Any) -> None:
        if not (target := self._target()):
            return
        self._chains, self._stop = self._start(), threading.Event()
        # Python raises KeyboardInterrupt in the main thread alone. Kept out of the work, it cannot land in
        # a compiled call, which would lose it, or halfway through a change to the draws.
        with ThreadPoolExecutor(1) as driver, ThreadPoolExecutor(cores) as pool:
            each = on_threads(pool) if cores > 1 else in_turn
            self._chains.transition.density.pool = pool if cores > self.request.chains else None
            try:
                running = driver.submit(
                    self._draw, target, on_cluster(client, self.specification) if client else each
                )
                while not running.done():
                    wait([running], _BLOCK_SECONDS)  # Windows cannot interrupt a wait without a limit
            finally:
                self._stop.set()
            running.result()

    def _draw(self, target: int, each: Each) -> None:
        with progress_bar(None, "Sampling", unit="draw", show=self._show) as bar:
            while target:
                if target > self._store.capacity * self._store.thin:
                    self._store.halve()
                self._advance(target, each, bar)
                if self._stop.is_set():
                    return
                target = self._target()
                if self._diagnosis:
                    bar.set_postfix_str(f"worst R-hat {self._diagnosis.table['r_hat'].max():.2f}", False)
            bar.total = bar.n

    def _start(self) -> Chains:
        with ticking("Compiling, the first time only", show=self._show):
            transition = Transition(self._model)
        if "position" in self._earlier:
            return Chains.restore(transition, self.state.entropy, self._earlier, self._store.last())
        return Chains.start(transition, self.state.entropy, self.request.chains)

    def _judge(self) -> Diagnosis:
        self._diagnosis = self._diagnosis or judge(self._fit(cut_short=False))
        return self._diagnosis

    def _target(self) -> int:
        """The transitions of each chain at the next stop, or 0 when the run is over."""
        store, state, draws = self._store, self.state, self.request.draws
        if self._extending:  # beginning again would lose the draws that were to be kept
            state = replace(state, tuned=True)
        if store.made in CHECKS and not state.stale and not state.tuned:
            self._retune()
        following = next((check for check in CHECKS if check > store.made or state.stale), 0)
        if draws is None:
            return 0 if state.tuned else following
        if store.count == draws and not state.stale:
            return 0
        return draws * store.thin if state.tuned else min(following, draws)

    def _retune(self) -> None:
        """Judge the chains. Begin again if they diverge or mix slowly, and stop tuning once they pass."""
        made, state, diagnosis = self._store.made, self.state, self._judge()
        doubled, accepted = state.doublings, float(self._store.statistics()["acceptance_rate"].mean())
        higher = [rate for rate in _CAUTION if rate > max(state.target_accept, accepted)]
        # A few slow quantities are mostly lone pairs, which longer trajectories do not hurry.
        slowness = made * diagnosis.general_shortfall / max(_PATIENCE * self._share, 4 * made)
        if not diagnosis.smooth and higher:
            state.target_accept = higher[0]
            self._begin_again(accepted)
        elif diagnosis.mixed or made >= min(CHECKS[-1], _WORK >> state.doublings):
            state.tuned = True
        elif slowness > 1 and state.doublings < _MOST_DOUBLINGS:
            state.doublings = min(state.doublings + (1 if slowness < 2 else 2), _MOST_DOUBLINGS)
            self._begin_again(accepted)
        if self.request.draws is None:
            needed = made * diagnosis.shortfall * 2.0 ** (doubled - state.doublings)
            self._expected = int(np.fmin(needed, min(CHECKS[-1], _WORK >> state.doublings)))

    def _begin_again(self, accepted: float) -> None:
        """Treat the draws so far as warm-up, and correct the step by how often they were `accepted`."""
        self.state.step_multiple *= step_correction(accepted, self.state.target_accept)
        self.state.stale = True

    def _advance(self, target: int, each: Each, bar: tqdm) -> None:
        """Finish warm-up and draw to the target, in blocks between which the run can be saved or stopped."""
        store, state, tune, block = self._store, self.state, self.request.tune, 1
        expected = max(target, self._expected)
        to_draw = expected if state.stale else expected - store.made
        bar.total = bar.n + self.request.chains * (tune - state.warmed + to_draw)
        while self._chains and (state.stale or store.made < target) and not self._stop.is_set():
            began, age, self._diagnosis = time.monotonic(), self._chains.age, None
            draw = partial(
                self._chains.draw, doublings=state.doublings, each=each, multiple=state.step_multiple
            )
            if state.warmed < tune:
                self._chains, _ = self._chains.warm(
                    state.warmed, tune, state.target_accept, state.doublings, each
                )
                state.warmed += 1
            elif state.stale:
                self._chains, statistics = draw(room := store.blank(1), 1)
                store.count, store.thin, state.stale = 0, 1, False
                store.file(room, statistics)
            else:
                room = store.blank(min(block, target // store.thin - store.count))
                moved, statistics = draw(room, store.thin)
                store.file(room, statistics)
                self._chains = moved  # only now, in case a disk has failed
                block += block if time.monotonic() < began + _BLOCK_SECONDS else 0
            bar.update(self.request.chains * (self._chains.age - age))
            if time.monotonic() > self._saved + CHECKPOINT_SECONDS:
                self._save()

    def _write(self, fit: Fit | None = None) -> None:
        if self._checkpoint is not None:
            self._checkpoint.update(fit or self._fit(cut_short=True))

    def _save(self, fit: Fit | None = None) -> None:
        """Write the checkpoint. A full disk, or a file that is open elsewhere, must not cost the draws."""
        try:
            self._write(fit)
        except OSError as error:
            warn(
                f"The checkpoint could not be written, so keep the fit with fit.save(): {error}", UserWarning
            )
        self._saved = time.monotonic()

    def _fit(self, *, cut_short: bool) -> Fit:
        settings = {
            "request": asdict(self.request),
            "state": asdict(replace(self.state, thin=self._store.thin)),
        }
        sampler = self._chains.to_dataset() if self._chains else self._earlier
        fit = Fit.from_draws(
            self.specification,
            self._store.draws(),
            sample_stats=self._store.statistics(),
            sampler=sampler.assign_attrs({name: json.dumps(value) for name, value in settings.items()}),
        )
        fit.idata.attrs["cut_short"] = int(cut_short)
        return fit


def same_effort(idata: xr.DataTree) -> dict[str, Any]:
    """The options of `Model.fit` that would sample other sites as thoroughly as `idata` was."""
    if "sampler" not in idata:
        return {}
    request, state = saved_request(idata), _saved_state(idata)
    options = asdict(replace(request, draws=None) if state.thin > 1 else request)
    return {name: value for name, value in options.items() if name != "seed"}


def saved_request(idata: xr.DataTree) -> Request:
    """What was asked of the run that left `idata`."""
    if "sampler" not in idata:
        raise InputError("This fit was not made by Model.fit(), so its chains cannot go on.")
    return Request(**json.loads(idata["sampler"].attrs["request"]))


def _saved_state(idata: xr.DataTree) -> State:
    return State(**json.loads(idata["sampler"].attrs["state"]))
