"""Names an address in an executable or a shared library."""

import ctypes
import mmap
import os
import re
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

_SECTION = np.dtype("u4,u4,u8,u8,u8,u8,u4,u4,u8,u8")
_SECTION.names = ("name", "type", "flags", "address", "at", "size", "link", "_1", "_2", "_3")
_SEGMENT = np.dtype("u4,u4,u8,u8,u8,u8,u8,u8")
_SEGMENT.names = ("type", "flags", "at", "address", "_1", "_2", "size", "_3")
_SYMBOL = np.dtype("u4,u1,u1,u2,u8,u8")
_SYMBOL.names = ("name", "info", "_1", "section", "address", "size")
_CLONE = re.compile(r"(\.(_omp_fn|omp_outlined\w*|constprop|isra|part|cold|lto_priv|llvm|\d+))+$")


class Function(NamedTuple):
    name: str
    library: str
    """The name of an executable or shared library, or a Python file's path in its package."""
    file: str | None = None
    line: int | None = None


class Binary:
    """`code_end` is where its code ended in the process. Another build gives no names."""

    def __init__(self, path: str, code_end: int) -> None:
        self.path, self.library = path, os.path.basename(path) or "unknown code"
        self.unnamed = Function(f"({self.library})", self.library)
        self.symbols: Any = np.empty(0, _SYMBOL)
        self.strings, self.base, self.has_lines = b"", 0, False
        with suppress(OSError, ValueError, IndexError), open(path, "rb") as file:
            self._read(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ), code_end)
        self.starts = np.ascontiguousarray(self.symbols["address"])
        self.functions = cache(self._functions)

    def _read(self, content: mmap.mmap, code_end: int) -> None:
        segments_at, sections_at = np.frombuffer(content, "u8", 2, 32).tolist()
        segment_count, _, section_count, names = np.frombuffer(content, "u2", 4, 56).tolist()
        loaded = np.frombuffer(content, _SEGMENT, segment_count, segments_at)
        loaded = loaded[loaded["type"] == 1]
        code = loaded[loaded["flags"] & 1 > 0][-1]
        if (int(code["address"] + code["size"]) - code_end) % 2**32:
            return
        self.base = int(loaded["address"][0])
        sections = np.frombuffer(content, _SECTION, section_count, sections_at)

        def section(one: Any) -> bytes:
            return content[int(one["at"]) : int(one["at"] + one["size"])]

        self.has_lines = b"debug_line\0" in section(sections[names])
        for table in [*sections[sections["type"] == 2], *sections[sections["type"] == 11]][:1]:
            symbols = np.frombuffer(section(table), _SYMBOL)
            symbols = symbols[(symbols["info"] & 15 == 2) & (symbols["size"] > 0)]
            self.symbols = symbols[np.argsort(symbols["address"], kind="stable")]
            self.strings = section(sections[table["link"]])

    def _functions(self, address: int, with_lines: bool = True) -> tuple[Function, ...]:
        """The function that holds an address, and then those inlined into it there."""
        last = int(self.starts.searchsorted(np.uint64(address), "right"))
        start, size = self.symbols[last - 1].tolist()[-2:] if last else (0, 0)
        if address >= start + size:  # a stripped library has only its exported names
            return (self.unnamed,)
        outer = self._named(start, last)
        if not (with_lines and self.has_lines):
            return (outer,)
        places = _places(self.path)
        for place in places.lookup(start - self.base)[-1:]:
            outer = outer._replace(file=place.full_path, line=place.line or None)
        inlined = (
            Function(plain_name(place.symbol), self.library, place.full_path, place.line or None)
            for place in reversed(places.lookup(address - self.base)[:-1])
        )
        return outer, *inlined

    def _named(self, start: int, last: int) -> Function:
        aliases = self.symbols["name"][self.starts.searchsorted(np.uint64(start)) : last].tolist()
        names = (self.strings[at : self.strings.index(0, at)] for at in aliases)
        name = min(names, key=lambda name: (name.startswith(b"_"), len(name)))
        return Function(plain_name(name.decode(errors="replace")), self.library)


def binary(path: str, code_end: int) -> Binary:
    """Kept for a sweep's later runs, unless the file changes."""
    return _binary(path, code_end, _version(path))


@lru_cache(maxsize=256)
def _binary(path: str, code_end: int, version: int) -> Binary:
    return Binary(path, code_end)


def _version(path: str) -> int:
    return os.stat(path).st_ctime_ns if os.path.exists(path) else 0


def _places(path: str) -> Any:
    return _debug_information(path, _version(path))


class _NoPlaces:
    def lookup(self, address: int) -> list[Any]:
        return []


@lru_cache(maxsize=32)
def _debug_information(path: str, version: int) -> Any:
    from symbolic.debuginfo import Archive
    from symbolic.exceptions import SymbolicError

    try:
        return next(Archive.open(path).iter_objects()).make_symcache()
    except SymbolicError:
        return _NoPlaces()


@lru_cache(maxsize=1 << 16)
def plain_name(symbol: str) -> str:
    """As the source has it, without parameters, template arguments or a compiler's additions."""
    name = _CLONE.sub("", symbol.partition("@")[0])
    if name.startswith("_Z"):
        return _without_brackets(_demangled(name)).partition("::{lambda")[0]
    if module := re.fullmatch(r"__(\w+?)_MOD_(\w+)|([a-z]\w*?)_(?:mp|MP)_(\w+)_", name):
        return "::".join(filter(None, module.groups()))
    return name[:-1] if re.fullmatch(r"[a-z][a-z0-9_]*[a-z0-9]_", name) else name  # Fortran's


def _demangled(name: str) -> str:
    text = _demangler()(name.encode(), None, None, ctypes.byref(ctypes.c_int()))
    if not text:
        return name
    try:
        return ctypes.string_at(text).decode(errors="replace")
    finally:
        ctypes.CDLL(None).free(ctypes.c_void_p(text))


@cache
def _demangler() -> Any:
    demangle = getattr(ctypes.CDLL("libstdc++.so.6"), "__cxa_demangle")
    demangle.restype = ctypes.c_void_p
    return demangle


def _without_brackets(name: str) -> str:
    """`void a::b<c<d>>(int) const` is `a::b`."""
    name = re.sub(r"\(anonymous namespace\)::|\[abi:\w+\]| const\b| &&?$", "", name)
    kept, depth = [], 0
    for piece in re.findall(r"\boperator(?:\(\)|\[\]|[-+*/%^&|~!=<>,]+| [\w:]+)|->|.", name):
        depth += piece in ("<", "(")
        if not depth:
            kept.append(piece.replace(" ", "\0") if len(piece) > 1 else piece)
        depth -= piece in (">", ")") and depth > 0
    words = "".join(kept).split()
    return words[-1].lstrip("*&").replace("\0", " ") if words else name
