"""Turns the sampled frames of any number of ranks into stacks of named functions."""

import re
import struct
from collections.abc import Iterable
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

from perfkit.store.records import Samples
from perfkit.sweep.collect.sampling.symbols import Binary, Function, binary

LIBRARY, PYTHON_CODE, CALL = 1, 2, 3  # as in record/interposer/stacks.h
INTERPRETER = Function("(interpreter)", "python")
UNKNOWN = Function("(unknown code)", "unknown code")

_IS_INTERPRETER = re.compile(r"(lib)?python[\d.]*[dt]?(\.so.*)?").fullmatch
_IS_C_RUNTIME = re.compile(r"(libc|libpthread|librt|libdl|ld|linux-vdso)[-.].*").fullmatch
_IS_OPENMP = re.compile(r"lib(gomp|i?omp5?|nvomp|craymp)[-.].*").fullmatch
_IS_HIDDEN_PYTHON = re.compile(r"<frozen (importlib|runpy).*|.*perfkit/record/.*").fullmatch
_IS_FILE_CALL = re.compile(
    r"_*(isoc\d\d_)?(v?f(print|scan)f|f(write|read|puts|gets|putc|getc|flush|seeko?|open|close)"
    r"|printf|puts|getline|getdelim|[fl]?x?stat(at|x)?|mkdir|rename|(open|read)dir)(64)?(_chk|_unlocked)?"
    r"|_gfortran_(st_|transfer_)\w+|for_(write|read)_\w+|std::basic_filebuf::.*"
).fullmatch
_IS_POOL_WAIT = re.compile(r"blas_thread_server|exec_blas_async_wait").fullmatch
_COMMUNICATORS = {
    "gloo": re.compile(r"gloo::|libgloo|c10d::ProcessGroupGloo").match,
    "NCCL": re.compile(r"p?nccl[A-Z]|libnccl|c10d::ProcessGroupNCCL").match,
    "RCCL": re.compile(r"librccl").match,
}


class Stack(NamedTuple):
    functions: tuple[Function, ...] = ()
    """Outermost first."""
    in_python: bool = False
    native: int = 0
    """How many of the last functions are compiled code."""


class Traits(NamedTuple):
    """What a stack's names say of its time."""

    interpreted: bool
    in_file_call: bool
    in_pool_wait: bool
    of_openmp_team: bool
    """If its thread is not the main one."""
    awaits_collective: bool
    communicator: str | None


class Stacks:
    """A frame is named once, for all ranks that have it."""

    def __init__(self) -> None:
        self.numbers: dict[Stack, int] = {}
        self.stacks: list[Stack] = []
        self.traits: list[Traits] = []
        self._by_hash: dict[int, Stack] = {0: Stack()}
        self._number_by_hash: dict[int, int] = {}
        self._names: dict[int, Binary | Function | None] = {0: UNKNOWN}
        self.under = cache(self._under)

    def number(self, stack: Stack) -> int:
        if stack not in self.numbers:
            self.numbers[stack] = len(self.stacks)
            self.stacks.append(stack)
            self.traits.append(_traits(stack))
        return self.numbers[stack]

    def _under(self, callers: tuple[Function, ...], number: int) -> int:
        stack = self.stacks[number]
        return self.number(stack._replace(functions=callers + stack.functions))

    def of_entries(self, samples: Samples) -> list[int]:
        frames, known = samples.entries["frame"], self._number_by_hash
        hashes = samples.frames["hash"][frames].tolist()
        numbers = list(map(known.get, hashes))
        if None in numbers:
            for at in (at for at, number in enumerate(numbers) if number is None):
                stack = self._stack(samples, frames[at])
                numbers[at] = known[hashes[at]] = self.number(_never_empty(stack))
        return numbers  # type: ignore[return-value]

    def _stack(self, samples: Samples, frame: int) -> Stack:
        new = []
        while (row := samples.frames[frame].tolist())[0] not in self._by_hash:
            new.append(row)
            frame = row[1]
        stack = self._by_hash[row[0]]
        for key, _, name, offset, _ in reversed(new):
            stack = self._by_hash[key] = _extended(stack, self._name(samples, name), offset)
        return stack

    def _name(self, samples: Samples, index: int) -> Binary | Function | None:
        key, kind, at, length, number = samples.names[index].tolist()
        if key not in self._names:
            text = samples.text[at : at + length]
            self._names[key] = _named(kind, text, number)
        return self._names[key]


def shared_callers(stacks: Iterable[tuple[Function, ...]]) -> tuple[Function, ...]:
    """The outer functions that all of them have."""
    levels = takewhile(lambda level: len(set(level)) == 1, zip(*stacks, strict=False))
    return tuple(level[0] for level in levels)


def _named(kind: int, text: bytes, number: int) -> Binary | Function | None:
    if kind == LIBRARY:
        return binary(text.decode(errors="surrogateescape"), number)
    if kind == CALL:
        return Function(text.decode(), "MPI" if text.startswith(b"MPI_") else "libc.so.6")
    strings = []
    while len(text) >= 8:
        width, size = struct.unpack_from("2i", text)
        encoding = {2: "utf-16-le", 4: "utf-32-le"}.get(width, "latin-1")
        strings.append(text[8 : 8 + size].decode(encoding, errors="replace"))
        text = text[8 + size :]
    name, file = [*strings, "", ""][:2]
    if not file or _IS_HIDDEN_PYTHON(file) or file == "<shim>":
        return None
    installed = re.fullmatch(r".*(?:-packages|/lib(?:64)?(?=/python\d))/(.*)", file)
    return Function(name, installed[1] if installed else file.rpartition("/")[2], file, number)


def _extended(stack: Stack, name: Binary | Function | None, offset: int) -> Stack:
    """Frames of perfkit and of the interpreter are left out, as is what starts a thread."""
    functions, in_python, native = stack
    if isinstance(name, Function) and name.file:
        return Stack((*functions, name), True)
    if name is None or name.library.startswith("libperfkit-"):
        return stack._replace(in_python=in_python or name is None)
    is_interpreter = bool(_IS_INTERPRETER(name.library))
    added = name.functions(offset, not is_interpreter) if isinstance(name, Binary) else (name,)
    if is_interpreter:
        is_evaluating = added[0].name.startswith("_PyEval_EvalFrame")
        return (
            Stack(functions[: len(functions) - native], True)
            if is_evaluating or not in_python
            else stack
        )
    is_start = isinstance(name, Binary) and _IS_C_RUNTIME(name.library) and not in_python
    if is_start and (not functions or added[0].name == "__libc_start_main"):
        return Stack()
    if functions[-1:] and functions[-1][:2] == added[0][:2]:  # recursion, or a part of it
        added = added[1:]
    return Stack((*functions, *added), in_python, native + len(added))


def _never_empty(stack: Stack) -> Stack:
    if stack.in_python and len(stack.functions) == stack.native:
        return stack._replace(functions=(INTERPRETER, *stack.functions))
    return stack if stack.functions else Stack((UNKNOWN,), False, 1)


def _traits(stack: Stack) -> Traits:
    native = stack.functions[len(stack.functions) - stack.native :]
    own = [function for function in native if not _IS_C_RUNTIME(function.library)]
    names = [function.name for function in native]
    return Traits(
        interpreted=stack.in_python and not own,
        in_file_call=any(map(_is_file_call, names)),
        in_pool_wait=bool(own and (_IS_OPENMP(own[-1].library) or _IS_POOL_WAIT(own[-1].name))),
        of_openmp_team=not stack.in_python
        and any(_IS_OPENMP(function.library) for function in native),
        awaits_collective=any(name.startswith("c10d::") for name in names),
        # A transport's own thread waits for sockets all along, and not for the program.
        communicator=None
        if any(name.endswith(("Loop::run", "Device::loop", "runLoop")) for name in names[-4:])
        else next(filter(None, map(_communicator, native)), None),
    )


@cache
def _is_file_call(name: str) -> bool:
    return bool(_IS_FILE_CALL(name))


@cache
def _communicator(function: Function) -> Any:
    found = (n for n, matches in _COMMUNICATORS.items() if any(map(matches, function[:2])))
    return next(found, None)
