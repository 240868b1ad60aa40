"""Writes the interposer's C source from the function table, and compiles it once per MPI."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.record import accesses, header
from perfkit.record.interposer.exports import FAMILIES, STANDARD_ABI, Exports
from perfkit.record.interposer.functions import FUNCTIONS

HERE = Path(__file__).parent
MOST_ARGUMENTS = 13  # as in call_real
HEADERS = (
    "dirent dlfcn errno fcntl limits link linux/futex "
    "pthread sched signal stdarg stdatomic stdbool stddef stdint "
    "stdio stdlib string sys/auxv sys/mman sys/param sys/resource sys/select sys/stat sys/syscall "
    "sys/time time ucontext unistd"
)
PARTS = (
    "next accesses ticks clock record trace regions memory lifetime objects unwind stacks "
    "python_stack sampler timers"
)
FREQUENT = ("Send", "Recv", "Isend", "Irecv", "Wait", "Waitall", "Allreduce")
FLAGS = ["-O2", "-std=gnu11", "-shared", "-fPIC", "-fvisibility=hidden", "-ftls-model=initial-exec"]
FLAGS += ["-Wl,-z,now"]  # so that no call goes through the loader, in any context
FLAGS += ["-Wl,--as-needed"]  # in case CC is a wrapper that adds an MPI


def interposer_for(mpi: tuple[Exports, Path | None] | None, cache: Path) -> Path:
    """The compiled library, built if `cache` lacks it.

    `mpi` is an MPI's library and the folder of its header, or None for abi.h to stand in.
    Without an MPI, its calls are not timed.
    """
    exports, include = mpi or (None, None)
    described = exports and exports[:2], include and (include, (include / "mpi.h").stat().st_mtime)
    key = hashlib.sha256(f"{described} {os.environ.get('CC')}".encode())
    key.update(f"{platform.machine()} {platform.libc_ver()} {header.FIELDS}".encode())
    for part in sorted([*HERE.glob("*.h"), *HERE.glob("*.py")]):
        key.update(part.read_bytes())
    built = cache / f"libperfkit-{key.hexdigest()[:16]}.so"
    if not built.exists():
        cache.mkdir(parents=True, exist_ok=True)
        # Concurrent builds each compile their own copy, and the rename is atomic.
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            code, folders = source(exports, bool(include)), [f"-I{include}"] if include else []
            _compile(code, folders, Path(scratch, built.name)).replace(built)
    return built


def source(mpi_library: Exports | None, has_header: bool) -> str:
    moments = ", ".join(f"AT_{moment.upper()}" for moment in header.MOMENTS)
    lines = [
        "#define _GNU_SOURCE",
        *(f"#include <{name}.h>" for name in HEADERS.split()),
        '#define EXPORT __attribute__((visibility("default")))',
        f"enum {{ LOG_TEXT_START = {accesses.TEXT_START}, LOG_SIZE = {accesses.SIZE} }};",
        f"#define HEADER int64_t {', '.join(header.FIELDS)}; char mpi_library[{header.PATH_SIZE}]",
        f"enum moment {{ {moments}, MARKS = {len(header.MARKS)} }};",
        *(f'#include "{name}.h"' for name in PARTS.split()),
        *(_mpi_source(mpi_library, has_header) if mpi_library else []),
        '#include "blocking.h"',
    ]
    return "\n".join(lines) + "\n"


def _mpi_source(mpi_library: Exports, has_header: bool) -> list[str]:
    roles = sorted({role for function in FUNCTIONS for role in function.arguments} - {"_"})
    kinds = sorted({function.kind for function in FUNCTIONS})
    lines = [
        *(["#define MPI_ABI"] if mpi_library.family == STANDARD_ABI else []),
        *(["#define OPEN_MPI 1"] if mpi_library.family == "Open MPI" else []),
        "#include <mpi.h>" if has_header else '#include "abi.h"',
        f"#define BUILT_FOR {json.dumps(mpi_library.path, ensure_ascii=False)}",
        f"#define BUILT_FOR_SIZE {mpi_library.size}",
        f"#define FAMILY_SIGNS {', '.join(map(json.dumps, FAMILIES))}",
        "typedef intptr_t word;",
        f"enum kind {{ {', '.join(kinds)} }};",
        "/* A role holds its argument's position, counted from 1; or 0 where there is none. */",
        f"static const struct function {{ char *name; enum kind kind; char {', '.join(roles)}; }}",
        "functions[] = {",
    ]
    for name, kind, arguments in FUNCTIONS:
        positions = (f".{role} = {at}" for at, role in enumerate(arguments, 1) if role != "_")
        lines.append(f'  {{"{name}", {kind}, {", ".join(positions)}}},')
    lines += ["};", '#include "intercept.h"']

    # mpi4py calls any function that it finds, so export only those that this MPI has.
    for number, function in enumerate(FUNCTIONS):
        for name in (function.name, f"{function.name}_c"):
            if f"P{name}" in mpi_library.names:
                lines += _wrapper(name, number, len(function.arguments))
    return lines


def _wrapper(name: str, number: int, arity: int) -> list[str]:
    """Fortran bindings call the PMPI names directly, so there is a wrapper for both names."""
    signature = f"({', '.join(f'word a{i}' for i in range(arity)) or 'void'})"
    values = ", ".join(f"a{i}" for i in range(arity)) or "0"
    lines, path = [], "intercept"
    if name.removeprefix("MPI_") in FREQUENT:
        path = f"intercept_{name}"
        lines.append(f"PATH({path}, {number})")
    for symbol in (name, f"P{name}"):
        lines += [
            f'EXPORT int wrap_{symbol}{signature} __asm__("{symbol}");',
            f"int wrap_{symbol}{signature} {{",
            f'  static struct entry_point entry = {{"{symbol}", {int(name.endswith("_c"))}}};',
            f"  word arguments[{MOST_ARGUMENTS}] = {{{values}}};",
            f"  return {path}({number}, &entry, arguments, __builtin_return_address(0));",
            "}",
        ]
    return lines


def compiler() -> list[str]:
    """On a Cray, `cc` would link MPI and the site's tools into the library."""
    return shlex.split(os.environ.get("CC") or ("gcc" if shutil.which("gcc") else "cc"))


def _compile(code: str, include: list[str], target: Path) -> Path:
    command = [*compiler(), *FLAGS, *include, "-iquote", str(HERE), "-o", str(target)]
    try:
        subprocess.run(
            [*command, "-x", "c", "-", "-ldl", "-lpthread"],
            input=code,
            text=True,
            capture_output=True,
            check=True,
        )
    except FileNotFoundError:
        raise PerfkitError(
            f"the C compiler {command[0]!r} was not found. Install one, or name it in CC"
        ) from None
    except subprocess.CalledProcessError as failure:
        errors = [line for line in failure.stderr.splitlines() if "error" in line]
        cause = (errors or [f"exit status {failure.returncode}"])[0]
        raise PerfkitError(f"{command[0]} failed ({cause}). Name a working one in CC") from None
    return target
