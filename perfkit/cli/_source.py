"""The options that say how to read a SOURCE, shared by every command that takes one."""

from collections.abc import Callable
from typing import Any, TypeVar

Command = TypeVar("Command", bound=Callable[..., Any])


def reading_options(command: Command) -> Command:
    """Add options that the command gathers as `**reading` and passes on to `load`."""
    return command
