"""Makes a folder of zips a static extension repository, as Blender's `server-generate` does."""

import hashlib
import json
import re
import tomllib
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote


def _entry(path: Path) -> dict[str, Any]:
    """The zip's manifest, and what Blender needs to choose, fetch and check the zip."""
    with zipfile.ZipFile(path) as archive:
        manifest = tomllib.loads(archive.read("blender_manifest.toml").decode())
    minors = re.findall(r"-cp3(\d+)-cp", " ".join(manifest.pop("wheels")))
    data = path.read_bytes()
    return manifest | {
        "python_versions": [f"3.{minor}" for minor in sorted(set(minors), key=int)],
        "archive_url": f"./{quote(path.name)}",
        "archive_size": len(data),
        "archive_hash": f"sha256:{hashlib.sha256(data).hexdigest()}",
    }


def write_index(folder: Path, zips: Iterable[Path]) -> Path:
    """Lists these zips of the folder, which must be of one version. Their addresses are relative,
    so the folder can be served from anywhere."""
    index = {"version": "v1", "blocklist": [], "data": [_entry(each) for each in sorted(zips)]}
    path = folder / "index.json"
    path.write_text(json.dumps(index, indent=2) + "\n", encoding="utf-8")
    return path
