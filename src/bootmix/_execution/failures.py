"""Carry an exception to another process, whatever its class."""

import traceback
from contextlib import suppress

import cloudpickle


class Failure(Exception):
    """Holds only bytes and text, so that any transport can pickle it."""

    @classmethod
    def of(cls, error: BaseException, where: str) -> "Failure":
        packed = b""
        with suppress(Exception):
            packed = cloudpickle.dumps(error)
        return cls(packed, f"Raised {where}:\n" + "".join(traceback.format_exception(error)))

    def original(self) -> BaseException:
        """A copy of the exception or, if it does not survive pickling, its traceback."""
        packed, report = self.args
        with suppress(Exception):
            error: BaseException = cloudpickle.loads(packed)
            error.add_note(report)
            return error
        return RuntimeError(report)
