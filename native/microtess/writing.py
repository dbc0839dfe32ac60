"""Writes files that appear whole or not at all."""

import os
import shutil
import signal
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .errors import MicrotessError

Location = str | os.PathLike[str]


def _discard(folder: Path, prefix: str) -> None:
    for draft in folder.glob(f"{prefix}*"):
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink(missing_ok=True)


@contextmanager
def draft_folder(path: Path) -> Iterator[Path]:
    """A hidden folder beside `path`. It is removed afterwards, with any file whose name starts with
    its own. What a killed process leaves goes when `path` is next written."""
    prefix = f".microtess-{zlib.crc32(os.fsencode(path.name)):08x}-"

    def terminate(number: int, _frame: object) -> None:
        _discard(path.parent, prefix)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    with ExitStack() as stack:
        # A host's own handler stays, and only the main thread may set one.
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            with suppress(ValueError):
                signal.signal(signal.SIGTERM, terminate)
                stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        _discard(path.parent, prefix)
        # Not mkdtemp. On Windows that retries a refused folder for hours, and its files stay closed
        # to other users once they are moved out.
        folder = path.parent / f"{prefix}{os.urandom(4).hex()}"
        folder.mkdir()
        stack.callback(_discard, path.parent, folder.name)
        yield folder


def confirm_written(file: Path) -> None:
    """For writers that ignore errors: a file that cannot grow was probably cut short.
    Raises OSError then, and otherwise leaves the file safely on its disk."""
    with file.open("ab") as stream:
        size = stream.tell()
        # Random, since a disk may compress.
        stream.write(os.urandom(1 << 20))
        stream.flush()
        os.fsync(stream.fileno())
        stream.truncate(size)
        os.fsync(stream.fileno())


def write_failure(path: Path, error: OSError) -> MicrotessError:
    # Windows refuses to replace a file that another program has open.
    is_in_use = isinstance(error, PermissionError) and error.filename2
    remedy = "close it in other programs, or choose" if is_in_use else "choose"
    return MicrotessError(
        f"'{path.name}' cannot be written ({error.strerror}); {remedy} another place."
    )


def is_same_file(first: Path, second: Path) -> bool:
    """Whether both name one existing file. Some network drives give every file the number 0, and
    there the paths decide."""
    try:
        one, other = first.stat(), second.stat()
    except (OSError, ValueError):
        return False
    return os.path.samestat(one, other) if one.st_ino else first.resolve() == second.resolve()


def write_whole(path: Location, data: bytes) -> None:
    path = Path(path).absolute()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft_folder(path) as folder:
            with (folder / "draft").open("wb") as draft:
                draft.write(data)
                draft.flush()
                os.fsync(draft.fileno())
            Path(draft.name).replace(path)
    except OSError as error:
        raise write_failure(path, error) from None
