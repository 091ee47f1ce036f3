"""nutpie's chains, taking turns on the cores and pausing at a common draw.

Each chain is a sampler of its own with its own seed, held up only between draws. So its draws depend neither
on the number of cores nor on when it is paused.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc
from threadpoolctl import threadpool_limits

from jsdm.inference.compile import Compiled

STATISTICS = ("diverging", "energy", "logp", "n_steps", "depth", "step_size", "mean_tree_accept")

_TURN = 10  # draws that a chain makes before it offers its core to another


class Chains:
    """Running chains. Use it in a `with` block, which ends them.

    Attributes
    ----------
    made : list of int
        Each chain's draws so far; negative during warm-up.
    positions : ndarray (chain, size)
        Each chain's latest position.
    """

    def __init__(
        self,
        compiled: Compiled,
        starts: np.ndarray,
        seeds: Sequence[int],
        keep: Callable[[int, int, np.ndarray], None],
        *,
        cores: int,
        tune: int,
        room: int,
        **options: Any,
    ) -> None:
        """Call `keep(chain, draw, position)` for up to `room` draws after warm-up. `options` are nutpie's."""
        self.made, self.positions = [-tune] * len(starts), starts.copy()
        self._compiled, self._seeds, self._keep, self._tune, self._options = (
            compiled,
            seeds,
            keep,
            tune,
            options,
        )
        self._cores, self._room, self._target, self._ended = cores, room, -tune, False
        self._change = threading.Condition()
        self._running: set[int] = set()
        self._queue: deque[int] = deque()
        self._samplers: list[Any] = []
        self._error: Exception | None = None

    def __enter__(self) -> Self:
        self._limits = threadpool_limits(1)
        try:
            for chain in range(len(self.made)):
                self._samplers.append(self._start(chain))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self._change:
            self._ended = True
            self._change.notify_all()
        for sampler in self._samplers:
            sampler.cancel()
        self._limits.restore_original_limits()

    def advance(self, target: int, timeout: float) -> bool:
        """Let every chain run to `target` draws. False if they need longer than `timeout` seconds."""

        def paused() -> bool:
            return len(self._queue) == len(self.made) and min(self.made) >= target

        with self._change:
            self._target = target
            self._change.notify_all()
            done = self._change.wait_for(paused, timeout)
        if self._error:
            raise self._error
        if done:
            return True
        for sampler in self._samplers:
            with suppress(TimeoutError):
                sampler.wait(timeout=1e-3)  # raises the error, if one has ended it
        return False

    def statistics(self) -> dict[str, np.ndarray]:
        """The sampler's statistics (chain, draw) after warm-up, as far as every chain has come."""
        tables = [sampler.inspect().get_arrow_trace()[1][0] for sampler in self._samplers]
        stop = min(table.num_rows for table in tables)
        return {
            name: np.stack([table[name].to_numpy()[self._tune : stop] for table in tables])
            for name in STATISTICS
        }

    def _start(self, chain: int) -> Any:
        def first_position(_: int) -> np.ndarray:
            self._wait_for_turn(chain)
            return self.positions[chain].copy()

        def after_draw(position: np.ndarray) -> dict[str, np.ndarray]:
            # nutpie files a draw's statistics after this returns, so the pause comes before the next one.
            if self.made[chain] >= self._target or self.made[chain] % _TURN == 0:
                self._wait_for_turn(chain)
            if not self._ended:
                try:
                    if self.made[chain] >= 0:
                        self._keep(chain, self.made[chain], position)
                except Exception as error:  # nutpie would panic, and lose the message
                    self._error = error
                self.positions[chain] = position
                self.made[chain] += 1
            return {"nothing": np.zeros(1)}

        # nutpie would store every variable of every draw in double precision, so it is given none.
        model = from_pyfunc(
            self._compiled.size,
            lambda: self._compiled.log_density,
            lambda *_: after_draw,
            [np.dtype(float)],
            [(1,)],
            ["nothing"],
            make_initial_point_fn=first_position,
        )
        return nutpie.sample(
            model,
            draws=self._room + 2,  # so that it is still there to be paused and inspected
            tune=self._tune,
            chains=1,
            cores=1,
            seed=self._seeds[chain],
            blocking=False,
            progress_bar=False,
            return_raw_trace=True,
            **self._options,
        )

    def _wait_for_turn(self, chain: int) -> None:
        def my_turn() -> bool:
            behind = (other for other in self._queue if self.made[other] < self._target)
            return self._ended or (len(self._running) < self._cores and next(behind, None) == chain)

        with self._change:
            self._running.discard(chain)
            self._queue.append(chain)
            self._change.notify_all()
            self._change.wait_for(my_turn)
            self._queue.remove(chain)
            self._running.add(chain)
            self._change.notify_all()
