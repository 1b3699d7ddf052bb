"""Fill a distribution from an engine, in batches and through any checkpoint."""

from functools import partial

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._execution.checkpoints import Checkpoint
from bootmix._execution.jobs import fill
from bootmix.stats._engines.compiled import CompiledEngine, Engine
from bootmix.stats._engines.python import EngineJob
from bootmix.stats._intervals import restore_ties


def draw(
    engine: Engine, seed: Seed, out: Array, units: range, progress: bool, saved: Checkpoint | None
) -> None:
    if units:
        fill_checked(engine, seed, out, units, "bootstrap" if progress else None, saved)
        estimate = engine.estimate.astype(out.dtype, copy=False).ravel()
        restore_ties(out.reshape(len(estimate), -1)[:, units.start :], estimate)


def fill_checked(
    engine: Engine,
    seed: Seed,
    out: Array,
    units: range,
    label: str | None,
    saved: Checkpoint | None,
) -> None:
    job = EngineJob(partial(engine.replicates, seed), engine.seconds, engine.pace)
    fill(job, out, units, label, saved, checked=partial(engine.checked, seed))
    if isinstance(engine, CompiledEngine) and engine.name == "python" and not saved:
        fill(job, out, units, label)  # the batches before the mismatch are suspect too
