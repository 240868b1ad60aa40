"""Regions and counters, as a program marks them."""

from contextlib import ContextDecorator


class Region(ContextDecorator):
    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass


def region(name: str, category: str | None = None) -> Region:
    return Region()


def count(name: str, amount: float = 1) -> None:
    pass
