import subprocess
import sys

import pytest

from support.data import ROOT


@pytest.fixture(scope="session")
def zips(tmp_path_factory):
    """What `python build.py` makes, by platform."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(
        [sys.executable, "-m", "tools.package", "--output", folder], cwd=ROOT, check=True
    )
    return {path.stem.split("-")[-1].replace("_", "-"): path for path in folder.glob("*.zip")}
