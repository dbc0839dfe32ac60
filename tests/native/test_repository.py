"""The folder that `python build.py` makes, as an extension repository in a real Blender."""

import functools
import http.server
import io
import json
import os
import shutil
import subprocess
import threading
import zipfile

import pytest

from microtess import __version__
from support.processes import program
from tools.repository import write_index

pytestmark = pytest.mark.slow
OLDER = "0.0.1"


@pytest.fixture
def blender(tmp_path):
    """Runs a command of a Blender that has preferences of its own, and returns what it prints."""
    executable = program(os.environ.get("BLENDER", "blender"))
    user = os.environ | {"BLENDER_USER_RESOURCES": str(tmp_path / "user"), "no_proxy": "127.0.0.1"}

    def run(*arguments):
        command = [executable, "--online-mode", "--command", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=100, env=user)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def site(tmp_path):
    """A folder, and the address of its index on a server of this test's own."""
    (folder := tmp_path / "site").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}/index.json"
        server.shutdown()


def backdated(data):
    """A zip or a wheel as an earlier release would have it, in its names and its text."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(result, "w") as target:
        for name in source.namelist():
            member = source.read(name)
            if name.startswith("wheels/microtess-"):
                member = backdated(member)
            elif name.endswith((".py", ".toml", "METADATA", "RECORD")):
                member = member.replace(__version__.encode(), OLDER.encode())
            target.writestr(name.replace(__version__, OLDER), member)
    return result.getvalue()


def entries(folder):
    index = json.loads((folder / "index.json").read_bytes())
    return index["version"], {each["archive_url"]: each for each in index["data"]}


def test_the_index_is_that_which_blender_would_write(zips, blender, tmp_path):
    built = zips["linux-x64"].parent
    copy = shutil.copytree(built, tmp_path / "copy", ignore=shutil.ignore_patterns("*.json"))
    blender("extension", "server-generate", "--repo-dir", copy)
    (version, ours), (their_version, theirs) = entries(built), entries(copy)
    for name, entry in theirs.items():
        # Blender 4.2 does not list the Pythons yet.
        entry.setdefault("python_versions", ours[name]["python_versions"])
    assert (version, ours, len(ours)) == (their_version, theirs, len(zips))


def test_blender_installs_from_it_and_then_updates(zips, blender, site, tmp_path):
    (folder, address), newest = site, zips["linux-x64"]
    (older := folder / "older.zip").write_bytes(backdated(newest.read_bytes()))
    write_index(folder, [older])
    # Clearing the other repositories keeps Blender from contacting its own site.
    blender("extension", "repo-add", "ours", "--url", address, "--clear-all")
    blender("extension", "install", "--sync", "--enable", "microtess")
    assert f"microtess {OLDER}" in blender("microtess", "--version")

    shutil.copytree(newest.parent, folder, dirs_exist_ok=True)
    blender("extension", "update", "--sync")
    # The core refuses to work beside Python files of another version.
    (tmp_path / "in.obj").write_text("v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nf 1 2 3 4\n")
    job = "tessellate", tmp_path / "in.obj", "-o", tmp_path / "out.ply", "--factor", 3, "--json"
    assert json.loads(blender("microtess", *job).splitlines()[-1])["triangles"] == 18
    assert f"microtess {__version__}" in blender("microtess", "--version")
