"""Fill a distribution from an engine, in batches and through any checkpoint."""

from collections.abc import Callable
from functools import partial

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._execution.checkpoints import Checkpoint
from bootmix._execution.jobs import fill
from bootmix.stats._engines.compiled import Engine
from bootmix.stats._engines.python import EngineJob
from bootmix.stats._intervals import restore_ties

Replicates = Callable[[Seed, int, int], Array]


def draw(
    engine: Engine,
    seed: Seed,
    out: Array,
    units: range,
    progress: bool,
    saved: Checkpoint | None,
    replicates: Replicates | None = None,
) -> None:
    """`replicates` is another compiled way to the engine's own, which the engine then checks."""
    if units:
        label = "bootstrap" if progress else None
        fill_checked(engine, seed, out, units, label, saved, replicates=replicates)
        estimate = engine.estimate.astype(out.dtype, copy=False).ravel()
        restore_ties(out.reshape(len(estimate), -1)[:, units.start :], estimate)


def fill_checked(
    engine: Engine,
    seed: Seed,
    out: Array,
    units: range,
    label: str | None,
    saved: Checkpoint | None,
    series: int = 0,
    replicates: Replicates | None = None,
) -> None:
    """After a mismatch all is drawn again in Python, but for replicates that are already saved."""
    was, own = engine.name, EngineJob(partial(engine.replicates, seed), engine.seconds, engine.pace)
    job = own._replace(compute=partial(replicates, seed)) if replicates else own
    fill(job, out, units, label, saved, series, partial(engine.checked, seed))
    if engine.name != was and (series or replicates or not saved):
        fill(own, out, units, label)
