"""Writes files that appear whole or not at all."""

import os
import shutil
import signal
import zlib
from collections.abc import Hashable, Iterable, Iterator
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


def _draft_prefix(path: Path) -> str:
    return f".microtess-{zlib.crc32(os.fsencode(path.name)):08x}-"


def discard_drafts(path: Path) -> None:
    """Removes what a killed process left while it wrote `path`."""
    _discard(path.parent, _draft_prefix(path))


@contextmanager
def draft_folder(path: Path) -> Iterator[Path]:
    """A hidden folder beside `path`. It is removed afterwards, with any file whose name starts with
    its own. What a killed process leaves goes when `path` is next written."""

    def terminate(number: int, _frame: object) -> None:
        discard_drafts(path)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    with ExitStack() as stack:
        # A host's own handler stays, and only the main thread may set one.
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            with suppress(ValueError):
                signal.signal(signal.SIGTERM, terminate)
                stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        discard_drafts(path)
        # Not mkdtemp. On Windows that retries a refused folder for hours, and its files stay closed
        # to other users once they are moved out.
        folder = path.parent / f"{_draft_prefix(path)}{os.urandom(4).hex()}"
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


def file_identity(path: Path) -> Hashable | None:
    """Equal for all names of one file, and None if there is no such file. Some network drives give
    every file the number 0, and there the path decides."""
    try:
        facts = path.stat()
    except (OSError, ValueError):
        return None
    return (facts.st_dev, facts.st_ino) if facts.st_ino else path.resolve()


def is_among(path: Path, others: Iterable[Path]) -> bool:
    """Whether the file exists, and one of the others names it too."""
    identity = file_identity(path)
    return identity is not None and identity in map(file_identity, others)


def refuse_input(target: Path, inputs: Iterable[Path]) -> None:
    if is_among(target, inputs):
        raise MicrotessError(
            f"The output '{target}' would overwrite an input; choose another name or folder."
        )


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
