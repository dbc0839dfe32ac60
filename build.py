"""Builds, tests and demonstrates Microtess. It needs only Python, and installs the rest in .venv.

python build.py         the extension's zips for all platforms, in dist/
python build.py demo    a displaced model and a picture of it, in build/demo/
python build.py test    all tests; further arguments go to pytest
python build.py setup   only installs what the tests need
python build.py window  a scripted session in a real Blender's window
python build.py check   ruff, mypy and clang-format
python build.py bench   the benchmarks; further arguments choose some
"""

# This file must start on any Python 3, so that it can look for a suitable one.
import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHONS = ("3.11", "3.13")


def run(*command: object, **environment: str) -> None:
    # Windows would otherwise read and write text in the local code page.
    variables = {**os.environ, "PYTHONUTF8": "1", **environment}
    status = subprocess.call([str(part) for part in command], cwd=ROOT, env=variables)
    if status:
        sys.exit(status)


def find_python(versions: "tuple[str, ...]") -> str:
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
    candidates = [[sys.executable]]
    for version in versions:
        candidates += [["python" + version], ["py", "-" + version]]
        candidates += [[str(path)] for path in sorted(pyenv.glob(version + ".*/bin/python"))]
    probe = "import sys; print('%d.%d' % sys.version_info[:2], sys.executable)"
    for command in candidates:
        if shutil.which(command[0]):
            answer = subprocess.run(
                [*command, "-c", probe], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
            version, _, executable = os.fsdecode(answer.stdout).strip().partition(" ")
            if version in versions:
                return executable
    sys.exit(f"This needs Python {' or '.join(versions)}, as Blender's module does; install it.")


def environment(groups: "list[str]", bpy: "str | None") -> Path:
    """The Python of a local environment with these groups of pyproject.toml installed."""
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    needs = project["project"]["dependencies"] + project["build-system"]["requires"]
    for group in groups:
        if group != "blender":
            needs += project["dependency-groups"][group]
        elif bpy:
            needs += [f"bpy=={bpy}.*", "numpy<2; python_version == '3.11'"]
        else:
            needs += project["project"]["optional-dependencies"]["blender"]
    folder = ROOT / (f".venv-{bpy}" if bpy else ".venv")
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    record = folder / "installed.txt"
    if not record.exists():
        run(sys.executable, "-m", "venv", "--clear", folder)
    installed = set(record.read_text().splitlines()) if record.exists() else set()
    if not installed.issuperset(needs):
        print(f"Installing into {folder.name}; the first time takes a few minutes.", flush=True)
        run(python, "-m", "pip", "install", "--quiet", *needs)
        record.write_text("\n".join(sorted(installed.union(needs))))
    return python


def install(python: Path) -> None:
    run(python, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation", ".")


@contextmanager
def installed_zip(python: Path, blender: str) -> "Iterator[dict[str, str]]":
    """Installs it offline into passing preferences; yields the environment that selects them."""
    with tempfile.TemporaryDirectory() as folder:
        run(python, "-m", "tools.package", "--platform", "host", "--output", folder)
        archive = next(Path(folder).glob("*.zip"))
        user = {"BLENDER_USER_RESOURCES": folder}
        extension = [blender, "--offline-mode", "--command", "extension"]
        run(*extension, "validate", archive, **user)
        run(*extension, "install-file", "--repo", "user_default", "--enable", archive, **user)
        yield user


def test_in_executable(task: str, name: str, arguments: "list[str]") -> None:
    python, blender = environment(["package", "test"], None), shutil.which(name)
    if blender is None:
        sys.exit(f"There is no program '{name}'; give Blender's path with --blender.")
    with installed_zip(python, blender) as user:
        if task == "test":
            run(
                python,
                "-m",
                "pytest",
                "-p",
                "pytest-blender",
                "--blender-executable",
                blender,
                *arguments,
                **user,
            )
        else:
            run(
                blender,
                "--enable-event-simulate",
                "--python",
                "tests/window/session.py",
                "--",
                *arguments,
                **user,
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "task",
        nargs="?",
        default="zip",
        choices=["zip", "demo", "test", "setup", "window", "check", "bench"],
    )
    parser.add_argument("--bpy", metavar="X.Y", help="use this version of Blender's module")
    parser.add_argument("--blender", metavar="PATH", help="test the zip in this executable")
    parser.add_argument("--platform", help="make only this zip, such as windows-x64 or host")
    options, rest = parser.parse_known_args()

    versions = (
        PYTHONS if not options.bpy else PYTHONS[:1] if float(options.bpy) < 5.1 else PYTHONS[1:]
    )
    if "{}.{}".format(*sys.version_info) not in versions:
        sys.exit(subprocess.call([find_python(versions), __file__, *sys.argv[1:]]))

    if options.task == "zip":
        platform = ["--platform", options.platform] if options.platform else []
        run(environment(["package"], None), "-m", "tools.package", *platform, *rest)
    elif options.task == "check":
        python = environment(["package", "check", "blender"], None)
        run(python, "-m", "ruff", "check")
        run(python, "-m", "ruff", "format", "--check")
        run(python, "-m", "mypy", "addon", "native/microtess")
        install(python)
        run(python, "-m", "mypy", "--explicit-package-bases", "bench", "tools", "build.py")
        sources = [*ROOT.glob("native/*.c"), *ROOT.glob("native/core/*.[ch]")]
        sources += ROOT.glob("tests/native/*.[ch]")
        run(python.with_name("clang-format"), "--dry-run", "--Werror", *sources)
    elif options.task == "setup":
        environment(["test", "package", "blender"], options.bpy)
    elif options.task == "window" or (options.task == "test" and options.blender):
        test_in_executable(options.task, options.blender or "blender", rest)
    else:
        tasks: dict[str, tuple[list[str], list[object]]] = {
            "demo": ([], ["microtess_addon.demo", ROOT / "build" / "demo"]),
            "test": (["test", "package"], ["pytest"]),
            "bench": (["bench"], ["bench"]),
        }
        groups, command = tasks[options.task]
        python = environment([*groups, "blender"], options.bpy)
        install(python)
        run(python, "-m", *command, *rest)


if __name__ == "__main__":
    main()
