"""Finds passwords, tokens and keys in command lines and URLs, so that they are never stored."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

HIDDEN = "***"

_KINDS_OF_KEY = "api|access|secret|private|licen[cs]e|auth|account|client|session|signing|wandb"
_LAST_WORD = (
    rf"pass(?:word|wd|phrase)|secret|token|credentials?|(?:{_KINDS_OF_KEY})[-_.]?key(?:[-_]?id)?"
)
# A name ends in one of those. Words that also mean other things, as in --sort-key, need more.
_NAME = (
    rf"(?:(?i:{_LAST_WORD})|[A-Z]_(?:KEY|PASS|PWD|AUTH|PAT)"
    r"|(?<![A-Za-z0-9_])(?<![A-Za-z0-9]-)(?:key|KEY|pass|pwd|Pwd|auth|sig))"
)
_VALUE = r"""(?:\\?"([^"]{1,4096}?)\\?"|'([^']{1,4096})'|([^\s'"]+))"""
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"://[^\s/:@]{0,256}:([^\s/]{1,4096})@",  # the password of a URL
        r"(?:https?|wss?)://([\w-]{16,4096})@",  # a token in place of its user
        rf"[?&][\w.-]{{0,64}}?(?:{_NAME}|[Ss]ignature)=([^\s&;'\"]+)",
        r"(?i:bearer|authorization: *(?:basic|token)) +([\w.~+/=-]+)",
        r"""(?:^|\s)(?:-u|--user)[ =]['"]?[^\s:]{1,256}:([^\s'"]+)""",
        r"\b((?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[bp]-)[\w-]{20,}|AKIA[A-Z0-9]{16})\b",
        rf"{_NAME}={_VALUE}",
        rf"""{_NAME}\\?['"]: *{_VALUE}""",  # as in JSON
        rf"\bX-[\w-]{{0,64}}?{_NAME}: *{_VALUE}",  # an HTTP header
        rf"(?<![\w-])--?[\w.-]{{0,64}}?{_NAME} +(?!-){_VALUE}",
    )
]


def is_secret_name(name: str) -> bool:
    return bool(re.search(f"{_NAME}$", name))


def is_secret(name: str, value: Any) -> bool:
    values = value if isinstance(value, list | tuple) else [value]
    return is_secret_name(name) and any(v and not _is_harmless(str(v)) for v in values)


def redact(text: str) -> str:
    """The text, with the value of each secret hidden."""
    for pattern in _PATTERNS:
        text = pattern.sub(_hide_group, text)
    return text


def redact_all(value: Any) -> Any:
    """The same throughout nested lists and mappings. A list may be the words of a command."""
    if isinstance(value, Mapping):
        return {k: HIDDEN if is_secret(k, v) else redact_all(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        hidden = set(_after_secret_options(value))
        return [HIDDEN if at in hidden else redact_all(item) for at, item in enumerate(value)]
    return redact(value) if isinstance(value, str) else value


def secrets_in(words: Sequence[str]) -> set[str]:
    """The secrets among the words of a command, any of which may be a whole shell line."""
    found = {words[at] for at in _after_secret_options(words)}
    for word in words:
        for pattern in _PATTERNS:
            found |= {match[match.lastindex or 0] for match in pattern.finditer(word)}
    return {secret for secret in found if not _is_harmless(secret)}


def without(text: bytes, secrets: Iterable[str]) -> bytes:
    """Hide known secrets where a program has echoed them."""
    for secret in sorted(secrets, key=len, reverse=True):
        spelling = re.escape(secret.encode(errors="surrogateescape"))
        text = re.sub(rb"(?<![\w.])" + spelling + rb"(?!\w|\.\d)", HIDDEN.encode(), text)
    return text


def _after_secret_options(words: Sequence[Any]) -> Iterator[int]:
    for at, (option, value) in enumerate(pairwise(words), 1):
        if not (isinstance(option, str) and isinstance(value, str)) or value.startswith("-"):
            continue
        named = re.fullmatch(r"--?[\w.-]+", option) and is_secret_name(option)
        if (named and not _is_harmless(value)) or (option in ("-u", "--user") and ":" in value):
            yield at


def _is_harmless(value: str) -> bool:
    """A shell variable or a placeholder is not itself secret, nor is a size as in `--key 256`."""
    return bool(
        re.fullmatch(r"(\$\{?\w+\}?|\{\w+\}|\*\*\*\d*|\d{1,3}|1024|2048|4096)[;&,]?", value)
    )


def _hide_group(match: re.Match[str]) -> str:
    group = match.lastindex or 0
    if _is_harmless(match[group]):
        return match[0]
    start, end = (at - match.start() for at in match.span(group))
    return match[0][:start] + HIDDEN + match[0][end:]
