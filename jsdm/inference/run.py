"""One run of the sampler: warm up, draw until the verdict is good, and keep what there is if stopped."""

import json
import time
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any, Self

import numpy as np
import xarray as xr
from tqdm import tqdm

from jsdm.errors import ConvergenceWarning, InputError, warn
from jsdm.inference.chains import Chains
from jsdm.inference.compile import Compiled
from jsdm.inference.diagnosis import Diagnosis, diagnose
from jsdm.inference.store import Store
from jsdm.model.graph import build
from jsdm.model.specification import Specification
from jsdm.posterior.fit import Fit
from jsdm.progress import progress_bar, ticking

# Transitions of each chain at which an open-ended run is judged. The last is its limit,
# at the usual length of trajectory.
CHECKS = (250, 350, 500, 700, 1_000, 1_400, 2_000, 2_800, 4_000, 5_600, 8_000)
CHECKPOINT_SECONDS = 45.0

_KEPT = 500  # the most draws of a chain that an open-ended run keeps
_CAUTION = (0.9, 0.97, 0.995)  # the acceptance rates tried in turn against divergences
_SCOUTING, _SCOUTING_DEPTH = 0.3, 5  # the share of warm-up that finds the step size, on short trajectories
_RETUNE = 100  # nutpie cannot be handed its tuning, so a chain that goes on repeats this much
_RESERVED = 2**27  # nutpie reserves memory for every position that it might make, so limit their values
_TRAJECTORY = 3.0  # longer ones, in the tuned metric, gain less than they cost
# Unless some directions crawl: along those, a trajectory 4 times as long is worth up to 16 short ones.
_CRAWL_CHECK, _CRAWL_SIZE, _CRAWL_DOUBLINGS = 1_000, 100, 2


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
    """Beside the draws and the last positions, all that a run needs to go on."""

    entropy: int
    target_accept: float
    tune_left: int
    depth: int | None = None
    thin: int = 1
    launches: int = 0
    doublings: int = 0

    def options(self) -> dict[str, Any]:
        """nutpie's settings."""
        if self.depth is None:
            return {"target_accept": self.target_accept, "maxdepth": _SCOUTING_DEPTH}
        depth = self.depth + self.doublings
        return {
            "target_accept": self.target_accept,
            "maxdepth": depth,
            "mindepth": depth if self.doublings else 0,
        }


class Run:
    """A run of the sampler on one model."""

    def __init__(self, specification: Specification, request: Request, state: State | None = None) -> None:
        self.specification, self.request = specification, request
        entropy = int(np.random.SeedSequence(request.seed).entropy)  # type: ignore[arg-type]
        self.state = state or State(entropy, request.target_accept, request.tune)
        self._model = build(specification)
        self._store = Store(self._model, request.chains, request.draws or _KEPT, self.state.thin)
        self._positions = np.empty((request.chains, 0))
        self._diagnosis: Diagnosis | None = None

    @classmethod
    def continuing(cls, specification: Specification, idata: xr.DataTree, more: int | None = None) -> Self:
        """The run that left `idata`: to be finished, or to make `more` draws."""
        request, state = saved_request(idata), State(**json.loads(idata["sampler"].attrs["state"]))
        if more is not None:
            request = replace(request, draws=idata["variables"].sizes["draw"] + more)
        run = cls(specification, request, state)
        run._store.restore(idata["variables"].to_dataset(), idata["sample_stats"].to_dataset())
        run._positions = idata["sampler"]["position"].to_numpy()
        return run

    def finish(self, *, cores: int, progress: bool, checkpoint: str | PathLike | None = None) -> Fit:
        """Sample to the end. An interrupt after warm-up returns the draws so far."""
        self._cores, self._show, self._checkpoint, self._saved = cores, progress, checkpoint, time.monotonic()
        self._save()  # so that a path that cannot be written fails now
        try:
            while target := self._target():
                self._launch(target)
        except KeyboardInterrupt:
            self._save()
            if not self._store.count:
                raise
            fit = self._fit(cut_short=True)
            warn(f"Sampling was interrupted, so the fit is cut short. {diagnose(fit)}", ConvergenceWarning)
            return fit
        fit = self._fit(cut_short=False)
        if checkpoint is not None:
            fit.save(checkpoint)
        if not self._judge().converged:
            warn(str(self._judge()), ConvergenceWarning)
        return fit

    @cached_property
    def _compiled(self) -> Compiled:
        with ticking("Compiling, once for these effects", show=self._show):
            return Compiled(self._model)

    def _judge(self) -> Diagnosis:
        self._diagnosis = self._diagnosis or diagnose(self._fit(cut_short=False))
        return self._diagnosis

    def _target(self) -> int:
        """The transitions of each chain at the next stop, or 0 when the run is over."""
        store, state = self._store, self.state
        made = store.count * store.thin
        if self.request.draws is not None:
            return self.request.draws * store.thin if store.count < self.request.draws else 0
        if made in CHECKS:
            diagnosis = self._judge()
            higher = [rate for rate in _CAUTION if rate > state.target_accept]
            crawling = made >= _CRAWL_CHECK and diagnosis.table["effective_size"].quantile(0.05) < _CRAWL_SIZE
            if not diagnosis.smooth and higher:
                state.target_accept, state.tune_left, state.depth = higher[0], self.request.tune, None
                store.clear()
            elif diagnosis.mixed or made << state.doublings >= CHECKS[-1]:
                return 0
            elif crawling and not state.doublings:
                state.doublings = _CRAWL_DOUBLINGS
                store.clear()
        return next(check for check in CHECKS if check > store.count * store.thin)

    def _launch(self, target: int) -> None:
        """Start chains from the last positions, and run them for as long as their settings hold."""
        state, store, compiled = self.state, self._store, self._compiled
        state.launches += 1
        rng = np.random.default_rng([state.entropy, state.launches])
        if self._positions.shape[1] != compiled.size:
            self._positions = np.array([compiled.start(rng) for _ in self._positions])
        scouting, before = state.depth is None, store.count * store.thin
        tune = round(_SCOUTING * self.request.tune) if scouting else state.tune_left

        def keep(chain: int, draw: int, position: np.ndarray) -> None:
            kept, between = divmod(before + draw + 1, store.thin)
            if not between and not scouting:
                compiled.record(position, store.values[chain, kept - 1])

        seeds = rng.integers(1, 2**63, len(self._positions)).tolist()
        room = 1 if scouting else max(target - before, min(CHECKS[-1], _RESERVED // compiled.size))
        options = state.options()
        with (
            Chains(
                compiled, self._positions, seeds, keep, cores=self._cores, tune=tune, room=room, **options
            ) as chains,
            progress_bar(None, "Warming up" if scouting else "Sampling", unit="draw", show=self._show) as bar,
        ):
            if scouting:
                self._advance(chains, bar, tune, None, 1)
                step = np.median(chains.statistics()["step_size"])
                state.depth = int(np.clip(np.ceil(np.log2(_TRAJECTORY / step)), 5, 10))
                state.tune_left = self.request.tune - tune
                return
            while (target := self._target()) and state.options() == options and target - before <= room:
                if self.request.draws is None and target > _KEPT * store.thin:
                    store.halve()
                self._advance(chains, bar, tune, before, target - before)

    def _advance(self, chains: Chains, bar: tqdm, tune: int, before: int | None, target: int) -> None:
        """Run chains that began after `before` transitions, or that only scout, to `target` of their own."""

        def collect() -> None:
            self._positions, self._diagnosis = chains.positions.copy(), None
            if before is not None:
                filed = self._store.count * self._store.thin - before
                self._store.file({name: values[:, filed:] for name, values in chains.statistics().items()})
                self.state.tune_left = max(-min(chains.made), _RETUNE)

        bar.total, done = len(chains.made) * (tune + target), False
        try:
            while not done:
                done = chains.advance(target, timeout=0.25)
                bar.update(sum(chains.made) + len(chains.made) * tune - bar.n)
                if self._checkpoint is not None and time.monotonic() > self._saved + CHECKPOINT_SECONDS:
                    collect()
                    self._save()
        finally:
            collect()

    def _save(self) -> None:
        if self._checkpoint is not None:
            self._fit(cut_short=True).save(self._checkpoint)
            self._saved = time.monotonic()

    def _fit(self, *, cut_short: bool) -> Fit:
        state = replace(self.state, thin=self._store.thin)
        settings = {"request": asdict(self.request), "state": asdict(state)}
        attributes = {name: json.dumps(value) for name, value in settings.items()}
        sampler = xr.Dataset({"position": (("chain", "coordinate"), self._positions)}, attrs=attributes)
        statistics = self._store.statistics()
        fit = Fit.from_draws(
            self.specification, self._store.draws(), sample_stats=statistics, sampler=sampler
        )
        fit.idata.attrs["cut_short"] = int(cut_short)
        return fit


def saved_request(idata: xr.DataTree) -> Request:
    """What was asked of the run that left `idata`."""
    if "sampler" not in idata:
        raise InputError("This fit was not made by Model.fit(), so its chains cannot go on.")
    return Request(**json.loads(idata["sampler"].attrs["request"]))
