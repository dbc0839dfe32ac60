"""Makes the extension's zips, with the add-on at the root and the core and cffi as wheels, and the
index that makes their folder an extension repository."""

import argparse
import json
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

from wheel.wheelfile import WheelFile

from native.compile import TARGETS, Target, built_files, host_platform

from .repository import write_index

ROOT = Path(__file__).resolve().parents[1]
MANIFEST = (ROOT / "blender_manifest.toml").read_text(encoding="utf-8")
VERSION = tomllib.loads(MANIFEST)["version"]
BLENDER_PLATFORMS = ("linux-x64", "windows-x64", "windows-arm64", "macos-x64", "macos-arm64")
# cffi's version for each Python: official Blenders have 3.11 or 3.13, and Linux distributions use
# their own. Keep 3.11's the highest. The first releases of Blender 4.2 ignore a wheel's Python tag,
# and install only the wheel with the highest version.
CFFI_VERSIONS = {"3.11": "2.1.1", "3.12": "2.0.0", "3.13": "2.0.0", "3.14": "2.0.0"}
PYCPARSER = "pycparser==2.23"
NOT_SHIPPED = ("demo.py",)


def core_wheel(target: Target, version: str, folder: Path) -> Path:
    """Compiles the core for `target`, and packs it with the library into a wheel in `folder`."""
    tag, info = f"py3-none-{target.wheel_tag}", f"microtess-{version}.dist-info"
    path = folder / f"microtess-{version}-{tag}.whl"
    package = ROOT / "native" / "microtess"
    sources = sorted([*package.rglob("*.py"), *package.rglob("*.glsl")])
    files = {file.relative_to(package).as_posix(): file for file in sources}
    files |= {file.name: file for file in built_files(target, folder)}
    with WheelFile(path, "w") as wheel:
        for name, file in files.items():
            wheel.write(str(file), f"microtess/{name}")
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: microtess\nVersion: {version}\n"
        )
        wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")
    return path


def download_cffi(target: Target, folder: Path) -> None:
    """Fetches the wheels of cffi for every Python, and that of the parser which cffi needs."""
    tags = [target.wheel_tag, target.wheel_tag.replace("manylinux_2_28", "manylinux2014")]
    download = [sys.executable, "-m", "pip", "download", "--quiet", f"--dest={folder}"]
    download += ["--no-deps", "--only-binary=:all:", *(f"--platform={tag}" for tag in tags)]
    for python, version in CFFI_VERSIONS.items():
        wanted = [f"--python-version={python}", f"cffi=={version}", PYCPARSER]
        subprocess.run([*download, *wanted], check=True)


def zip_path(platform: str, output: Path) -> Path:
    return output / f"microtess-{VERSION}-{platform.replace('-', '_')}.zip"


def make_zip(platform: str, output: Path) -> Path:
    path = zip_path(platform, output)
    with tempfile.TemporaryDirectory() as name:
        core_wheel(TARGETS[platform], VERSION, Path(name))
        download_cffi(TARGETS[platform], Path(name))
        wheels = {f"wheels/{wheel.name}": wheel for wheel in sorted(Path(name).glob("*.whl"))}
        added = (
            f'platforms = ["{platform}"]\nwheels = {json.dumps([f"./{each}" for each in wheels])}\n'
        )
        sources = {
            source.relative_to(ROOT / "addon").as_posix(): source
            for source in sorted((ROOT / "addon").rglob("*"))
            if source.suffix in (".py", ".blend") and source.name not in NOT_SHIPPED
        }
        output.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("blender_manifest.toml", added + MANIFEST)
            for member, file in {**sources, **wheels, "LICENSE": ROOT / "LICENSE"}.items():
                archive.write(file, member)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="build.py", description=__doc__)
    parser.add_argument("--platform", choices=[*TARGETS, "all", "host"], default="all")
    parser.add_argument("--output", type=Path, default=ROOT / "dist")
    options = parser.parse_args()
    host = host_platform()
    groups = {"all": list(dict.fromkeys([host, *BLENDER_PLATFORMS])), "host": [host]}
    for platform in groups.get(options.platform, [options.platform]):
        note = "  <- for this machine" if platform == host else ""
        print(f"{make_zip(platform, options.output)}{note}", flush=True)
    # Earlier runs may have made this version's other zips.
    made = filter(Path.is_file, (zip_path(platform, options.output) for platform in TARGETS))
    print(f"{write_index(options.output, made)}  <- the extension repository")


if __name__ == "__main__":
    main()
