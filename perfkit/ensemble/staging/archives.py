"""Makes a tar stream of an archive, a folder or a file, and unpacks one, in bounded memory."""

import bz2
import gzip
import lzma
import os
import tarfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

BLOCK = 1 << 20

# Unlike tarfile's own streams, these check what they read against the file's checksum.
OPENERS: dict[str, Callable[[Any], Any]] = {
    ".tar": nullcontext,
    ".tar.gz": gzip.open,
    ".tgz": gzip.open,
    ".tar.bz2": bz2.open,
    ".tar.xz": lzma.open,
}


def is_archive(source: str) -> bool:
    return source.lower().endswith(tuple(OPENERS)) and not os.path.isdir(source)


def pack(source: str, emit: Callable[[bytes], object]) -> int:
    """Emit the source's tar stream in blocks, and return how many bytes were read."""
    if is_archive(source):
        with open(source, "rb") as file:
            counted = _Counted(file)
            with OPENERS[_suffix(source)](counted) as stream:
                while block := stream.read(BLOCK):
                    emit(block)
        return counted.bytes

    read, blocks = 0, _Blocks(emit)

    def note(member: tarfile.TarInfo) -> tarfile.TarInfo:
        nonlocal read
        read += member.size
        _forget(tar)
        return member

    options: Any = {"format": tarfile.GNU_FORMAT, "dereference": True, "copybufsize": BLOCK}
    with tarfile.TarFile(mode="w", fileobj=blocks, **options) as tar:  # type: ignore[arg-type]
        tar.add(source, "." if os.path.isdir(source) else os.path.basename(source), filter=note)
    blocks.flush()
    return read


def unpack(blocks: Iterator[bytes], source: str, folder: Path) -> None:
    """Unpack into `folder` and nowhere else. `set.tar` that holds `set/` gives what is in that."""
    stream: Any = _Stream(blocks)
    with tarfile.TarFile(fileobj=stream, copybufsize=BLOCK // 8) as tar:
        while member := tar.next():
            _extract(tar, member, folder)
            _forget(tar)
    # tarfile takes a damaged or missing header for the end.
    rest = stream.read(tarfile.BLOCKSIZE)
    if len(rest) < tarfile.BLOCKSIZE or any(rest):
        raise tarfile.ReadError("it is damaged or cut short")
    name = os.path.basename(source)[: -len(_suffix(source))] if is_archive(source) else ""
    if os.listdir(folder) == [name] and (folder / name).is_dir():
        (folder / name).rename(folder.with_suffix(".inner")).replace(folder)


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    if hasattr(tarfile, "data_filter"):
        return tar.extract(member, folder, filter="data")
    # Debian 12's Python has no such filter. With no links, a name alone decides where a file lands.
    inside = not os.path.isabs(member.name) and ".." not in Path(member.name).parts
    if not (inside and (member.isfile() or member.isdir())):
        raise tarfile.ExtractError(f"{member.name} is no plain file or folder inside it")
    tar.extract(member, folder, set_attrs=False)
    (folder / member.name).chmod(0o755 if member.isdir() or member.mode & 0o100 else 0o644)


def _suffix(source: str) -> str:
    return next(suffix for suffix in OPENERS if source.lower().endswith(suffix))


def _forget(tar: Any) -> None:
    """tarfile remembers every member."""
    tar.members.clear()
    tar.inodes.clear()


class _Counted:
    def __init__(self, file: Any) -> None:
        self.file, self.bytes = file, 0

    def read(self, size: int) -> bytes:
        content: bytes = self.file.read(size)
        self.bytes += len(content)
        return content


class _Blocks:
    """A file whose content is emitted in blocks, given pieces of at most `BLOCK` bytes."""

    def __init__(self, emit: Callable[[bytes], object]) -> None:
        self.emit, self.parts, self.emitted, self.written = emit, list[bytes](), 0, 0

    def write(self, content: bytes) -> None:
        if self.written - self.emitted + len(content) > BLOCK:
            self.flush()
        self.parts.append(content)
        self.written += len(content)

    def flush(self) -> None:
        if self.written > self.emitted:
            self.emit(b"".join(self.parts))
        self.parts, self.emitted = [], self.written

    def tell(self) -> int:
        return self.written


class _Stream:
    """Blocks as a file that is read forwards."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self.blocks, self.rest, self.position = blocks, memoryview(b""), 0

    def read(self, size: int) -> bytes:
        content = b""
        while len(content) < size and (block := self.rest or memoryview(next(self.blocks, b""))):
            missing = size - len(content)
            content, self.rest = content + block[:missing], block[missing:]
        self.position += len(content)
        return content

    def seek(self, position: int) -> None:
        while self.position < position and self.read(min(BLOCK, position - self.position)):
            pass

    def tell(self) -> int:
        return self.position
