"""What is inside the extension's zips."""

import io
import zipfile
from pathlib import Path


def wheels_in(path):
    """The opened wheels of a zip, by their names in it."""
    with zipfile.ZipFile(path) as archive:
        return {
            name: zipfile.ZipFile(io.BytesIO(archive.read(name)))
            for name in archive.namelist()
            if name.endswith(".whl")
        }


def extract_library(path, folder):
    """Unpacks a zip's compiled core into `folder`, and returns its path."""
    (wheel,) = (each for name, each in wheels_in(path).items() if "/microtess-" in name)
    (name,) = (each for each in wheel.namelist() if each.endswith((".so", ".dll", ".dylib")))
    return Path(wheel.extract(name, folder))
