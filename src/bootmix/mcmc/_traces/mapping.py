"""Evaluate a user's function at every draw, on the expression graph or else in Python."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bootmix._core.arrays import Array, scattered
from bootmix._execution.batches import KernelPace, run_batches
from bootmix._graph.functions.compiled import NotCompiled
from bootmix._graph.functions.engine import Engine
from bootmix._graph.functions.parameters import Parameters
from bootmix._graph.functions.recording import Call, as_array
from bootmix._validation.arrays import sample_array
from bootmix._validation.limits import require_memory
from bootmix.mcmc._traces.calling import UsersFunction
from bootmix.mcmc._traces.names import Blocks, block_places

BATCH_ITEMS = 2**18  # of the draws and results that are held besides the output
MOST_CALLS = 4096  # in a batch, since each result from Python is an object
TRIAL_DRAWS = 32
Parts = dict[Any, Any]  # a dict's entries, or any other result under the key WHOLE
WHOLE = object()


def map_draws(
    draws: Array, blocks: Blocks, f: UsersFunction, keywords: Any, vectorized: bool, wanted: Any
) -> Any:
    """As (chain, draw, ...), or a dict of those. `keywords` is from `UsersFunction.keywords`."""
    size = math.prod(draws.shape[:2])
    engine = Engine("function", wanted, size)
    if not size:
        raise ValueError(
            "This trace has no draws. Use a trace with at least one draw in each chain."
        )
    at_draws = FunctionAtDraws(draws.reshape(size, draws.shape[2]), blocks, f, keywords)
    if vectorized:
        engine.refuse("it is vectorized, and so is called just once")
    parts = at_draws.all_at_once() if vectorized else at_draws.one_by_one(engine)
    parts = {key: x.reshape(draws.shape[:2] + x.shape[1:]) for key, x in parts.items()}
    return parts.get(WHOLE, parts)


class FunctionAtDraws:
    """A function that is not compiled is called once for each draw, in order, and never besides.

    So one that draws random numbers gives what a plain loop would.
    """

    def __init__(self, rows: Array, blocks: Blocks, f: UsersFunction, keywords: Any) -> None:
        self.rows, self.f, columns = rows, f, np.arange(rows.shape[1])
        if keywords is None:
            self.parameters = Parameters({"x": rows.shape[1:]}, is_named=False)
        else:
            self.parameters = Parameters({name: blocks[name] for name in keywords}, is_named=True)
            places = dict(block_places(blocks))
            columns = np.concatenate([columns[:0], *(columns[places[name]] for name in keywords)])
        self.columns = columns
        self.dtype = np.dtype(np.float64) if rows.dtype.kind == "f" else rows.dtype

    def points(self, rows: Any) -> Array:
        """A copy of some draws, with the blocks that the function takes."""
        return self.rows[rows].take(self.columns, axis=1).astype(self.dtype, copy=False)

    def all_at_once(self) -> Parts:
        f = self.f
        result = self.parameters.call(f.function, self.points(slice(None)), f.args, f.kwargs)
        parts = {key: sample_array(x, f"{f.noun}'s result") for key, x in _parts(result).items()}
        for values in parts.values():
            if values.shape[:1] != self.rows.shape[:1]:
                raise ValueError(
                    f"A vectorized {f.noun} must return a row for each draw, not {values.shape}."
                )
        return parts

    def one_by_one(self, engine: Engine) -> Parts:
        try:
            (first,) = self._call(0, 1)
        except TypeError as error:
            self.parameters.explain_call(error, self.f.function, self.f.args, self.f.kwargs)
            raise
        form, size = ResultForm(first, self.f.noun), len(self.rows)
        n_bytes = size * sum(np.asarray(values).nbytes for values in first.values())
        require_memory(
            n_bytes, f"{self.f.noun}, with {form.width} values for each of {size} draws,"
        )
        batch = max(1, BATCH_ITEMS // max(1, form.width + len(self.columns)))
        if self.dtype != np.float64 or not len(self.columns):
            engine.refuse("it takes no parameters that are floats")
        elif not (form.width and all(dtype.kind in "biuf" for dtype in form.dtypes.values())):
            engine.refuse("it does not return real numbers")
        else:
            try:
                if (parts := self._compiled(engine, form, batch)) is not None:
                    return parts
            except NotCompiled as refusal:
                engine.fall_back(refusal)
        output, batch = Output(size), min(batch, MOST_CALLS)
        output.put(0, form.stacked([first]))
        for start in range(1, size, batch):
            output.put(start, form.stacked(self._call(start, start + batch)))
        return output.parts

    def _call(self, start: int, stop: int) -> list[Parts]:
        f, points, noun = self.f, self.points(slice(start, stop)), f"{self.f.noun}'s result"
        if self.parameters.is_named:
            blocks = self.parameters.split(points).items()
            each = ({name: block[j] for name, block in blocks} for j in range(len(points)))
            results = (f.function(*f.args, **named, **f.kwargs) for named in each)
        else:
            results = (f.function(x, *f.args, **f.kwargs) for x in points)
        # An array is copied at once, since the next call may write into the same one.
        return [
            {
                key: x if isinstance(x, float) else sample_array(x, noun).copy()
                for key, x in _parts(result).items()
            }
            for result in results
        ]

    def _compiled(self, engine: Engine, form: "ResultForm", batch: int) -> Parts | None:
        f, parameters, size = self.f, self.parameters, len(self.rows)
        call = Call(f.function, f.args, f.kwargs, form, parameters.call, parameters.keywords)
        engine.compile(call, self.points([0])[0])
        if not (compiled := engine.compiled):
            return None
        output, totals = Output(size), np.empty(size)

        def work(start: int, stop: int) -> None:
            values = compiled.values(self.points(slice(start, stop)))
            with np.errstate(all="ignore"):
                totals[start:stop] = values.sum(axis=1)
            output.put(start, form.split(values))

        # A point on a path that is not yet known is slow, so a few find the usual paths first.
        trial = min(size, batch, TRIAL_DRAWS if compiled.guards[0] else 0)
        if trial:
            compiled.values(self.points(scattered(size, trial)))
        run_batches(work, range(size), KernelPace(compiled.seconds + 1e-8, batch))
        chosen = [np.nan_to_num(totals).argmin(), np.nan_to_num(totals).argmax()]
        compiled.confirm(points := self.points(chosen), compiled.values(points))
        engine.confirm(self.points(slice(None, None, 1 + size * len(self.columns) // BATCH_ITEMS)))
        return output.parts


class ResultForm:
    """The keys and shapes that every result must share with the first.

    As the `form` of a `Call`, it joins a result into one vector of floats. It sees every path
    that is recorded, and so learns the dtypes that all the results would have together.
    """

    def __init__(self, first: Parts, noun: str) -> None:
        self.noun, self.shapes = noun, {key: np.shape(x) for key, x in first.items()}
        self.dtypes = {key: np.asarray(x).dtype for key, x in first.items()}
        self.width = sum(map(math.prod, self.shapes.values()))

    def __call__(self, function: Any, x: Any) -> Any:
        parts = {key: as_array(value) for key, value in _parts(function(x)).items()}
        self._require_alike(parts)
        if any(part.dtype.kind not in "biuf" for part in parts.values()):
            raise NotCompiled("it does not return real numbers")
        self.dtypes = {
            key: np.result_type(kind, parts[key].dtype) for key, kind in self.dtypes.items()
        }
        flat = [parts[key].astype(float).ravel() for key in self.shapes]
        return np.concatenate(flat) if flat[1:] else flat[0]

    def split(self, values: Array) -> Parts:
        """From a row of such vectors for each draw."""
        parts = {}
        for key, place in block_places(self.shapes):
            own, dtype = values[:, place].reshape(len(values), *self.shapes[key]), self.dtypes[key]
            if dtype.kind in "iu" and not (np.abs(own) < 2**53).all():
                raise NotCompiled("it returns integers that a float cannot hold")
            parts[key] = own.astype(dtype, copy=False)
        return parts

    def stacked(self, results: list[Parts]) -> Parts:
        for parts in results:
            self._require_alike(parts)
        return {key: np.array([parts[key] for parts in results]) for key in self.shapes}

    def _require_alike(self, parts: Parts) -> None:
        if (shapes := {key: getattr(x, "shape", ()) for key, x in parts.items()}) != self.shapes:
            first, other = (one.get(WHOLE, one) for one in (self.shapes, shapes))
            raise ValueError(
                f"{self.noun} must return the same shapes for every draw, but gave {first} and "
                f"then {other}."
            )


class Output:
    """The results of all draws. Their dtype widens if a later batch needs that."""

    def __init__(self, size: int) -> None:
        self.size, self.parts = size, Parts()

    def put(self, start: int, batch: Parts) -> None:
        for key, values in batch.items():
            kept = self.parts.get(key, values[:0])
            if (dtype := np.result_type(kept, values)) != kept.dtype or not len(kept):
                self.parts[key] = np.empty((self.size, *values.shape[1:]), dtype)
                self.parts[key][:start] = kept[:start]
            self.parts[key][start : start + len(values)] = values


def _parts(result: Any) -> Any:
    return result if isinstance(result, Mapping) else {WHOLE: result}
