"""`region`, `count` and `ready`. They record only in a process that a sweep started."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import lru_cache, wraps

from perfkit.errors import unknown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    Function = TypeVar("Function", bound=Callable[..., Any])

CATEGORIES = ("solve", "communication", "io", "overhead", "startup")


class Region:
    """A context manager and decorator. This one does nothing; the recorder's subclass times."""

    __slots__ = ()

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        pass

    def __call__(self, function: Function) -> Function:
        from inspect import iscoroutinefunction, isgeneratorfunction

        def plain(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            """Times the making of each item, and not its consumer."""
            items = function(*args, **kwargs)
            resume, sent = items.send, None
            while True:
                try:
                    with self:
                        item = resume(sent)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, sent = items.send, (yield item)
                except BaseException as error:
                    resume, sent = items.throw, error

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        wrapper: Any = coroutine if iscoroutinefunction(function) else plain
        wrapper = generator if isgeneratorfunction(function) else wrapper
        wrapped: Function = wraps(function)(wrapper)  # type: ignore[assignment]
        return wrapped


_UNRECORDED = Region()
_make_region: Callable[[str, str | None], Region] = lambda name, category: _UNRECORDED  # noqa: E731


@lru_cache(maxsize=1 << 15)
def region(name: str, category: str | None = None) -> Region:
    """Time a block or a function. Without a category, it takes that of the region around it."""
    if not isinstance(name, str) or not name.strip("/ "):
        raise TypeError(f'A region needs a name, as in region("assemble"), not {name!r}.')
    if category is not None and category not in CATEGORIES:
        raise unknown("category", str(category), CATEGORIES)
    return _make_region(name, category)


def count(name: str, amount: float = 1) -> None:
    """Add to a counter of the current region."""
    if _add_count:
        _add_count(name, amount)


def ready() -> None:
    """Say on every rank that set-up is over. `perfkit throughput` starts instances from here."""
    gate = os.environ.get("PERFKIT_GATE_READY")
    if gate and os.path.exists(gate):
        with region("startup", "startup"), open(gate, "rb") as pipe:
            pipe.read()


_add_count: Callable[[str, float], None] | None = None

if "PERFKIT_RECORD" in os.environ:
    from perfkit.record import recorder

    _make_region, _add_count = recorder.make_region, recorder.add_count
