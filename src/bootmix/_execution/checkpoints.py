"""An open checkpoint: check that it belongs to this job, and save the job's work to it."""

import errno
import math
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import Any, NoReturn

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._execution.checkpoint_format import Record, decode, encode, encode_header
from bootmix._execution.fingerprints import fingerprint
from bootmix._execution.locks import locked
from bootmix._execution.rounding import agree_to_rounding

DEFAULT_SECONDS = 10
MOST_UNSAVED_BYTES = 2**26
# The arguments behind the settings that a header records under other names.
ARGUMENTS = {
    "bca": "`method`",
    "studentized": "`method` or `standard_error`",
    "first_resample": "`bootstrap_result`",
}


class Checkpoint:
    def __init__(self, path: Path, descriptor: int, header: dict[str, Any], own_seed: bool) -> None:
        self.path, self.descriptor, self.interval = path, descriptor, _interval()
        with open(descriptor, "rb", closefd=False) as file:
            found, self.records, self.end = decode(file.read(), path)
        if found:
            self._check_header(found, header, own_seed)
        self.header = found or header
        self.seed: Seed = self.header["seed"]
        self.reached = {record.series: record.stop for record in self.records}
        self.unsaved: list[Record] = []
        self.unsaved_bytes, self.saved_at = 0, -math.inf
        self.lock = threading.Lock()  # after a signal, another thread saves

    def stored(self, series: int, units: range) -> list[Record]:
        """The records that begin among these units. They are handed over only once."""
        wanted = [r.series == series and r.start in units for r in self.records]
        found = [r for r, take in zip(self.records, wanted, strict=True) if take]
        self.records = [r for r, take in zip(self.records, wanted, strict=True) if not take]
        return found

    def confirm(self, again: Array, stored: Array, spread: Array) -> None:
        """Refuse work that gives other numbers. `spread` is how far such numbers vary."""
        if agree_to_rounding(again, stored, spread):
            return
        if not self.end:
            raise ValueError(
                "This run could not be resumed, because the same work gave other numbers the "
                "second time. A function must draw only from the `rng` that it is passed, or else "
                "use a fixed seed."
            )
        self.refuse("another function: work that it holds now gives other numbers")

    def refuse(self, other: str) -> NoReturn:
        raise ValueError(
            f"The checkpoint {self.path} is for {other}. To resume it, repeat the call that began "
            "it. To start afresh, choose another path or delete the file."
        )

    def add(self, record: Record) -> None:
        """Its arrays must stay as they are until the next save."""
        with self.lock:
            self.unsaved.append(record)
            self.unsaved_bytes += record.values.nbytes + record.state.nbytes + 1000
        if monotonic() - self.saved_at >= self.interval or self.unsaved_bytes > MOST_UNSAVED_BYTES:
            self.save()

    def save(self) -> None:
        with self.lock:
            if self.unsaved:
                self._write_unsaved()

    def _write_unsaved(self) -> None:
        """If this is interrupted, the next call writes the same bytes to the same place."""
        records, end = self.unsaved, self.end
        if not records[0].state.size:
            values = np.concatenate([record.values for record in records], axis=-1)
            records = [records[0]._replace(stop=records[-1].stop, values=values)]
        pieces = [] if end else encode_header(self.header)
        pieces += [piece for record in records for piece in encode(record)]
        try:
            if os.fstat(self.descriptor).st_size > end:
                os.ftruncate(self.descriptor, end)
            for piece in pieces:
                while len(piece):
                    written = os.pwrite(self.descriptor, piece, end)
                    piece, end = piece[written:], end + written
            os.fsync(self.descriptor)
        except OSError as error:
            error.add_note(f"The checkpoint {self.path} keeps what was saved before.")
            raise
        self.end, self.unsaved, self.unsaved_bytes = end, [], 0
        self.saved_at = monotonic()

    def _check_header(self, found: dict[str, Any], header: dict[str, Any], own_seed: bool) -> None:
        if found["function"] != header["function"]:
            self.refuse(f"`{found['function']}`, not `{header['function']}`")
        # Causes come first: the starts follow from `n_chains`, the version of the draws from the
        # method, and the engine from the data.
        for name in sorted(header["settings"].keys() - {"engine"}, key=lambda n: (n == "draws", n)):
            self._check_setting(name, found, header)
        for name, value in header["data"].items():
            if found["data"].get(name) != value:
                self.refuse(f"other data or settings: `{name}` differs")
        self._check_setting("engine", found, header)
        if (found["shape"], found["dtype"]) != (header["shape"], header["dtype"]):
            self.refuse("another function, whose results have another shape or type")
        if own_seed and found["seed"] != header["seed"]:
            self.refuse("another seed; with no `rng`, its own would be used")

    def _check_setting(self, name: str, found: dict[str, Any], header: dict[str, Any]) -> None:
        if (stored := found["settings"].get(name)) != (given := header["settings"].get(name)):
            change = f"{name}={stored!r}, not {given!r}"
            change = f"{ARGUMENTS[name]} differs" if name in ARGUMENTS else change
            self.refuse(f"other settings: {change}")


@contextmanager
def open_checkpoint(
    path: Any,
    function: str,
    *,
    data: dict[str, Any],
    settings: dict[str, Any],
    shape: tuple[int, ...],
    dtype: Any,
    seed: Seed,
    own_seed: bool,
    layout: dict[str, Any] | None = None,
) -> Iterator[Checkpoint]:
    """`shape` has -1 on the axis that grows. Unless `own_seed`, a stored seed replaces `seed`.

    `layout` says what the last axis holds, for whoever reads the file.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"`checkpoint` must be a path, not {path!r:.60}.")
    if Path(path).exists() and not Path(path).is_file():
        raise ValueError(f"`checkpoint` must name a regular file, which {path} is not.")
    if not (folder := Path(path).parent).exists():
        message = "The folder of `checkpoint` does not exist. Create it first"
        raise FileNotFoundError(errno.ENOENT, message, str(folder))
    header = {
        "function": function,
        "data": {name: fingerprint(value) for name, value in data.items()},
        "settings": settings,
        "shape": list(shape),
        "dtype": np.dtype(dtype).str,
        "seed": seed,
    } | ({"layout": layout} if layout else {})
    with locked(Path(path)) as descriptor:
        checkpoint = Checkpoint(Path(path), descriptor, header, own_seed)
        with _saving_on_signals(checkpoint):
            try:
                yield checkpoint
                checkpoint.save()
            finally:  # after an error or Ctrl-C, even one that cut into the save above
                checkpoint.save()


def _interval() -> float:
    text = os.environ.get("BOOTMIX_CHECKPOINT_SECONDS") or DEFAULT_SECONDS
    try:
        if float(text) >= 0:
            return float(text)
    except ValueError:
        pass
    raise ValueError(f"BOOTMIX_CHECKPOINT_SECONDS must be a number of seconds, not {text!r}.")


@contextmanager
def _saving_on_signals(checkpoint: Checkpoint) -> Iterator[None]:
    """Save the finished work when SIGTERM or SIGINT arrives, and then act as before.

    A handler can interrupt a save, so it writes nothing itself and leaves that to a thread.
    Python's own handling of Ctrl-C is left alone, since it reaches `open_checkpoint`'s `finally`.
    """
    main = threading.current_thread() is threading.main_thread()  # no other can set handlers
    actions = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    left_alone = None, signal.SIG_IGN, signal.default_int_handler
    earlier: dict[int, Any] = {n: a for n, a in actions.items() if main and a not in left_alone}
    process, thread = os.getpid(), threading.get_ident()
    savers: list[threading.Thread] = []
    saved_for_exit = threading.Event()

    def save(fatal_signal: int) -> None:
        with suppress(OSError):  # if the run goes on, its next save raises this
            checkpoint.save()
        if fatal_signal:
            saved_for_exit.set()
            signal.pthread_kill(thread, fatal_signal)

    def handle(number: int, frame: Any) -> None:
        fatal, interrupted_a_save = earlier[number] is signal.SIG_DFL, checkpoint.lock.locked()
        if os.getpid() == process and not saved_for_exit.is_set():  # not in a forked worker
            savers.append(threading.Thread(target=save, args=[number * fatal], daemon=True))
            savers[-1].start()
            if fatal:  # start no more work
                raise SystemExit(128 + number)
            if not interrupted_a_save:
                savers[-1].join()
        if fatal:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        else:
            earlier[number](number, frame)

    for number in earlier:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, action in earlier.items():
            signal.signal(number, action)
        for saver in savers:
            saver.join()
