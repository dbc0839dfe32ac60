"""Writing files, under imitations of what Windows does."""

import os
import stat
import tempfile
from pathlib import Path

import pytest

from microtess import MicrotessError
from microtess.writing import draft_folder, is_among, write_whole


def test_a_refused_folder_is_tried_once(tmp_path, monkeypatch):
    tries, mkdir = [], os.mkdir

    def refusing(path, *arguments):
        if Path(path).parent != tmp_path:
            return mkdir(path, *arguments)
        tries.append(path)
        assert len(tries) == 1
        raise PermissionError(13, "Access is denied")

    # On Windows, tempfile takes this for a name that is in use, and tries the next.
    monkeypatch.setattr(tempfile, "_os", OnWindows(refusing))
    monkeypatch.setattr(os, "mkdir", refusing)
    with pytest.raises(MicrotessError, match=r"\(Access is denied\); choose another place"):
        write_whole(tmp_path / "out", b"")


class OnWindows:
    name = "nt"

    def __init__(self, mkdir):
        self.mkdir = mkdir

    def __getattr__(self, name):
        return getattr(os, name)


def test_the_draft_s_folder_is_as_open_as_any_other(tmp_path):
    """On Windows, Python turns the mode 700 into rights that files keep when they are moved out."""
    (tmp_path / "usual").mkdir()
    with draft_folder(tmp_path / "out") as folder:
        assert stat.S_IMODE(folder.stat().st_mode) == stat.S_IMODE(
            (tmp_path / "usual").stat().st_mode
        )


def test_a_drive_without_file_numbers_tells_files_apart(tmp_path, monkeypatch):
    for name in "ab":
        (tmp_path / name).touch()
    real = Path.stat
    monkeypatch.setattr(
        Path, "stat", lambda *a, **k: os.stat_result((real(*a, **k)[0], 0, *real(*a, **k)[2:]))
    )
    assert [is_among(tmp_path / "a", [tmp_path / name]) for name in "abc"] == [True, False, False]
