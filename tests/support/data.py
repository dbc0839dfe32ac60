"""Third-party models, maps and golden data, which live beside the checkout."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"


def shared(name):
    if not (SHARED / name).exists():
        reason = f"../shared/{name} is not there"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return SHARED / name


def asset(name):
    return shared(f"assets/{name}")
