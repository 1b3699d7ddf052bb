"""The progress bar of an ensemble's run."""

from importlib import import_module
from typing import Any, Self


class NoBar:
    def update(self, count: int) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


def get_progress_bar(display: bool | str, total: int | None, **options: Any) -> Any:
    """tqdm's bar with these options, or one that shows nothing. `display` may name its kind."""
    if not display:
        return NoBar()
    kind = display if isinstance(display, str) else "auto"
    return import_module(f"tqdm.{kind}").tqdm(**{"total": total} | options)
