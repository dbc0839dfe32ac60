"""Builds, tests and demonstrates Microtess. It needs only Python, and installs the rest in .venv.

python build.py         the extension's zips for all platforms, and their repository, in dist/
python build.py demo    a displaced model and a picture of it, in build/demo/
python build.py test    the tests, on all cores; further arguments go to pytest
python build.py setup   only installs what the tests need
python build.py window  a scripted session in a real Blender's window
python build.py check   ruff, mypy and clang-format
python build.py bench   the benchmarks; further arguments choose some
"""

# This file must start on any Python 3, so that it can look for a suitable one.
import argparse
import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent
THIS_PYTHON = "{}.{}".format(*sys.version_info)
PYTHONS = ("3.11", "3.13", "3.12", "3.14")
# Blender's module, bpy, is built for Python 3.11 up to Blender 5.0, and for 3.13 from 5.1 on.
BPY_PYTHONS = ("3.11", "3.13")
TBB_MALLOC = "libtbbmalloc_proxy.so.2"
PYTEST = "pytest>=9,<10"
# pytest-blender hands sys.argv on to a second pytest inside Blender. The first must not load the
# conftest files, which import bpy, so that option is kept out of sys.argv.
START_PYTEST_BLENDER = "import sys, pytest; sys.exit(pytest.main(['--noconftest', *sys.argv[1:]]))"


def run(*command: object, **environment: str) -> None:
    """Runs a command in the checkout with these variables added, and exits if it fails."""
    # Windows would otherwise read and write text in the local code page.
    variables = {**os.environ, "PYTHONUTF8": "1", **environment}
    status = subprocess.call([str(part) for part in command], cwd=ROOT, env=variables)
    if status:
        sys.exit(status)


def find_python(versions: "tuple[str, ...]") -> "str | None":
    """The path of an installed Python of one of these versions, if there is any."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
    candidates = []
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
    return None


def switch_python(versions: "tuple[str, ...]") -> bool:
    """Whether this Python is one of `versions`. If not, and one of them is installed, that one
    runs the whole script instead and this call never returns."""
    if THIS_PYTHON in versions:
        return True
    python = find_python(versions)
    if python:
        sys.exit(subprocess.call([python, __file__, *sys.argv[1:]]))
    return False


def choose_python(options: argparse.Namespace) -> bool:
    """Moves to a Python that suits the task, and returns whether to install bpy for it."""
    in_executable = options.task == "window" or (
        options.task in ("test", "bench") and options.blender
    )
    if options.task != "zip" and not in_executable and options.bpy != "none":
        versions: tuple[str, ...] = BPY_PYTHONS
        if options.bpy:
            versions = ("3.11",) if float(options.bpy) < 5.1 else ("3.13",)
        if switch_python(versions):
            return True
        reason = f"Blender's module needs Python {' or '.join(versions)}, which is not installed."
        if options.bpy or options.task in ("demo", "bench"):
            sys.exit(f"{reason} Install it, and run this command again.")
        if options.task == "test" and sys.version_info >= (3, 11):
            advice = "To test the add-on in your own Blender, add --blender PATH."
            print(f"{reason}\nOnly the library's tests will run. {advice}", flush=True)
    if sys.version_info < (3, 11) and not switch_python(PYTHONS):
        sys.exit("This needs Python 3.11 or later; install it.")
    return False


def environment(groups: "list[str]", bpy: "str | None" = None) -> Path:
    """The Python of a local environment with these groups of pyproject.toml installed.

    The group "blender" is Blender's module, in the version `bpy` or else the project's default.
    """
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    needs = project["project"]["dependencies"] + project["build-system"]["requires"]
    for group in groups:
        if group != "blender":
            needs += project["dependency-groups"][group]
        elif bpy:
            needs += [f"bpy=={bpy}.*", "numpy<2; python_version == '3.11'"]
            # These modules leave out the OpenImageIO binding that Blender itself has.
            needs += ["OpenImageIO>=3,<3.1"] if float(bpy) < 4.4 else []
        else:
            needs += project["project"]["optional-dependencies"]["blender"]
    # A Python that cannot have bpy must not make .venv, which later tasks may need bpy in.
    default = ".venv" if THIS_PYTHON in BPY_PYTHONS else f".venv-python{THIS_PYTHON}"
    folder = ROOT / (f".venv-{bpy}" if bpy else default)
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
    """Compiles the checkout, and installs it in the environment of this Python."""
    run(python, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation", ".")


@contextmanager
def installed_zip(python: Path, blender: str) -> "Iterator[dict[str, str]]":
    """Builds this machine's zip, and installs it offline into temporary preferences.

    Yields the environment variables that make Blender use those preferences.
    """
    with tempfile.TemporaryDirectory() as folder:
        run(python, "-m", "tools.package", "--platform", "host", "--output", folder)
        archive = next(Path(folder).glob("*.zip"))
        user = {"BLENDER_USER_RESOURCES": folder}
        extension = [blender, "--offline-mode", "--command", "extension"]
        run(*extension, "validate", archive, **user)
        run(*extension, "install-file", "--repo", "user_default", "--enable", archive, **user)
        yield user


def run_in_executable(task: str, name: str, arguments: "list[str]") -> None:
    """Runs the tests, the window script or a benchmark on the zip, installed in a real Blender."""
    blender = shutil.which(name)
    if blender is None:
        sys.exit(f"There is no program '{name}'; give Blender's path with --blender.")
    python = environment(["package", "test"])
    # Without this, Blender reports success after a script that could not even start.
    strict = ["--python-exit-code", "1"]
    with installed_zip(python, blender) as user:
        # Blender's own Python has no pytest, but imports from this folder.
        modules = Path(user["BLENDER_USER_RESOURCES"], "scripts", "modules")
        run(python, "-m", "pip", "install", "--quiet", "--no-compile", "--target", modules, PYTEST)
        if task == "test":
            plugin = ["-p", "pytest-blender", "--blender-executable", blender]
            run(python, "-c", START_PYTEST_BLENDER, *plugin, *arguments, "--", *strict, **user)
        elif task == "bench":
            run(blender, "--background", *strict, "--python", "bench/in_blender.py", **user)
        else:
            script = ["--enable-event-simulate", "--python", "tests/window/session.py"]
            run(blender, *strict, *script, "--", *arguments, **user)


def check(python: Path) -> None:
    run(python, "-m", "ruff", "check")
    run(python, "-m", "ruff", "format", "--check")
    run(python, "-m", "mypy", "addon", "native/microtess")
    # The benchmarks and tools import the project by its installed names.
    install(python)
    run(python, "-m", "mypy", "--explicit-package-bases", "bench", "tools", "build.py")
    sources = [*ROOT.glob("native/**/*.[ch]"), *ROOT.glob("tests/native/**/*.[ch]")]
    run(python.with_name("clang-format"), "--dry-run", "--Werror", *sources)


def test(python: Path, has_bpy: bool, arguments: "list[str]") -> None:
    # The slow tests share five zips, which every worker would build again.
    workers = [] if "slow" in arguments else ["-n", "auto", "--maxprocesses=8", "--dist=worksteal"]
    left_out = [] if has_bpy else ["--ignore=tests/addon"]
    install(python)
    run(python, "-m", "pytest", *workers, *left_out, *arguments)


def allocator_variables(allocator: str) -> "dict[str, str]":
    """The environment variables that put a process on this allocator, "tbb" or "system"."""
    if allocator == "system":
        return {}
    # The loader would only warn of a missing library, and go on with the system's allocator.
    try:
        ctypes.CDLL(TBB_MALLOC)
    except OSError:
        sys.exit(
            f"TBB's allocator needs Linux and {TBB_MALLOC}, which is missing. Install it "
            "(libtbbmalloc2 on Debian and Ubuntu), or pass --allocator system."
        )
    return {"LD_PRELOAD": f"{TBB_MALLOC} {os.environ.get('LD_PRELOAD', '')}".strip()}


def bpy_version(text: str) -> str:
    """Checks the value of --bpy; argparse reports the ValueError of one that is no number."""
    if text != "none":
        float(text)
    return text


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
    parser.add_argument(
        "--bpy",
        type=bpy_version,
        metavar="X.Y",
        help="use this version of Blender's module; 'none' tests only the library",
    )
    parser.add_argument("--blender", metavar="PATH", help="test or time the zip in this executable")
    parser.add_argument("--platform", help="make only this zip, such as windows-x64 or host")
    parser.add_argument(
        "--allocator",
        choices=["tbb", "system"],
        default="tbb" if sys.platform == "linux" else "system",
        help="for the benchmarks; on Linux the default is tbb, as in Blender's Windows builds",
    )
    options, rest = parser.parse_known_args()
    if options.bpy == "none" and options.task in ("demo", "bench"):
        parser.error(f"{options.task} needs Blender's module")

    has_bpy = choose_python(options)
    blender, bpy = (["blender"], options.bpy) if has_bpy else ([], None)
    if options.task == "zip":
        platform = ["--platform", options.platform] if options.platform else []
        run(environment(["package"]), "-m", "tools.package", *platform, *rest)
    elif options.task == "check":
        check(environment(["package", "check", *blender], bpy))
    elif options.task == "setup":
        environment(["test", "package", *blender], bpy)
    elif options.task == "window" or (options.task in ("test", "bench") and options.blender):
        run_in_executable(options.task, options.blender or "blender", rest)
    elif options.task == "test":
        test(environment(["test", "package", *blender], bpy), has_bpy, rest)
    elif options.task == "demo":
        python = environment(blender, bpy)
        install(python)
        run(python, "-m", "microtess_addon.demo", ROOT / "build" / "demo", *rest)
    else:
        variables = allocator_variables(options.allocator)
        python = environment(["bench", *blender], bpy)
        install(python)
        run(python, "-m", "bench", *rest, **variables)


if __name__ == "__main__":
    main()
