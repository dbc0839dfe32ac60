"""Third-party models, maps and golden data, which live in a folder beside the checkout.

Ask for them inside a test, never at import, so that the same tests are collected everywhere.
"""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def shared(name):
    """The path of this file in ../shared. Without the file a test skips, or in CI fails."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"needs third-party data that is not in the repository: ../shared/{name}")
    return path


def asset(name):
    """The path of a real model or map; see `shared`."""
    return shared(f"assets/{name}")
