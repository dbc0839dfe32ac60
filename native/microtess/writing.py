"""Writes files that appear whole or not at all."""

import os
import tempfile
from pathlib import Path

from .errors import MicrotessError

Location = str | os.PathLike[str]


def write_whole(path: Location, data: bytes) -> None:
    path = Path(path).absolute()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".microtess-", dir=path.parent) as folder:
            with Path(folder, "draft").open("wb") as draft:
                draft.write(data)
                draft.flush()
                os.fsync(draft.fileno())
            Path(draft.name).replace(path)
    except OSError as error:
        raise MicrotessError(
            f"'{path.name}' cannot be written ({error.strerror}); choose another place."
        ) from None
