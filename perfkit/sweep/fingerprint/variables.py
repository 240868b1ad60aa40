"""The environment variables that a study's runs depend on, known by digests of their values."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from perfkit.record.imports import is_installed
from perfkit.redaction import is_secret_name, redact
from perfkit.sweep.launch.line import THREAD_COUNTS
from perfkit.sweep.plan.inputs import LARGEST_DECK

# Libraries and the loader read these without looking each one up.
_ALWAYS = re.compile(
    r"(OMPI_MCA|MPIR_CVAR|MPICH|I_MPI|MV2|MVP|UCX|FI|G?OMP|KMP|JAX|XLA|NCCL)_\w+"
    r"|LD_(LIBRARY_PATH|PRELOAD)|GLIBC_TUNABLES|PETSC_OPTIONS|PYTHONPATH"
)
# These belong to a login, a terminal, an allocation or perfkit.
_NEVER = re.compile(
    r"_|(OLD)?PWD|SHLVL|SHELL|PATH|HOME|USER(NAME)?|LOGNAME|HOST(NAME)?|MAIL|TE?MP(DIR)?|TZ|LANG(UAGE)?"
    r"|\w*TERM\w*|\w*COLOR\w*|\w*DISPLAY|COLUMNS|LINES|STY|WINDOW(ID)?|XAUTHORITY|KRB5CCNAME|PS\d"
    r"|TMUX\w*|\w+_VISIBLE_DEVICES|(SSH|XDG|DBUS|LC|GPG|VSCODE|JPY|BASH|PYTEST|PERFKIT)_\w+"
    r"|(SLURMD?|SRUN|PBS|LSB|LSF|FLUX|PALS|PMIX?)_\w+|\w+_(proxy|PROXY)"
)
# Shells take in the whole environment at once, as does a program that copies it.
_MENTION = re.compile(rb"\$\{?([A-Za-z_]\w*)|['\"]([A-Z][A-Z0-9_]*)['\"]")


def digests(as_before: Callable[[str], str] = str) -> dict[str, str]:
    """Of each variable that could matter. `as_before` undoes a move of the project in a value."""
    values = {
        name: redact(as_before(value)) for name, value in os.environ.items() if _matters(name)
    }
    for name in values.keys() & {"LD_LIBRARY_PATH", "PYTHONPATH"}:  # a login may add to them again
        values[name] = ":".join(dict.fromkeys(filter(None, values[name].split(":"))))
    return {name: hashlib.sha256(os.fsencode(v)).hexdigest()[:8] for name, v in values.items() if v}


def mentioned(lines: Iterable[str], files: Iterable[str]) -> Iterator[str]:
    """The names in shell lines, and in those of the files that are the user's own scripts."""
    texts = list(map(os.fsencode, lines))
    for path in files:
        if (
            not is_installed(path)
            and os.access(path, os.R_OK)
            and os.path.getsize(path) < LARGEST_DECK
        ):
            with open(path, "rb") as file:
                if path.endswith((".sh", ".py")) or file.peek(2)[:2] == b"#!":
                    texts.append(file.read())
    for text in texts:
        yield from ((match[1] or match[2]).decode() for match in _MENTION.finditer(text))


class Variables:
    def __init__(self, stored: Mapping[str, str | None] | None) -> None:
        always = {name: digest for name, digest in digests().items() if _ALWAYS.fullmatch(name)}
        self.known: dict[str, str | None] = dict(always if stored is None else stored)

    def changed(self, *readings: Mapping[str, str]) -> str | None:
        """One that differs in all of these readings of the environment."""
        for name in sorted({*self.known, *filter(_ALWAYS.fullmatch, readings[0])}):
            if all(reading.get(name) != self.known.get(name) for reading in readings):
                return name
        return None

    def add(self, names: Iterable[str], reading: Mapping[str, str]) -> None:
        looked_up = (name for name in names if name in reading or not _ALWAYS.fullmatch(name))
        self.known |= {name: reading.get(name) for name in looked_up if _matters(name)}


def _matters(name: str) -> bool:
    return not (_NEVER.fullmatch(name) or is_secret_name(name) or name in THREAD_COUNTS)
