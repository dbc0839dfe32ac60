"""Compiles the core with Zig's C compiler, which needs no system toolchain and builds for any
platform. This is also the hook through which pip builds the wheel."""

import contextlib
import io
import platform
import re
import subprocess
import sys
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cffi
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

CORE = Path(__file__).parent / "core"
HEADER = CORE / "microtess.h"
# Without contraction, every CPU rounds alike and so makes the same mesh.
FLAGS = ["-std=c11", "-O3", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"]
WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Werror"]


@dataclass(frozen=True)
class Target:
    triple: str
    wheel_tag: str
    library: str


# Named as in Blender's manifests.
TARGETS = {
    "linux-x64": Target("x86_64-linux-gnu.2.28", "manylinux_2_28_x86_64", "libmicrotess.so"),
    "linux-arm64": Target("aarch64-linux-gnu.2.28", "manylinux_2_28_aarch64", "libmicrotess.so"),
    "windows-x64": Target("x86_64-windows-gnu", "win_amd64", "microtess.dll"),
    "windows-arm64": Target("aarch64-windows-gnu", "win_arm64", "microtess.dll"),
    "macos-x64": Target("x86_64-macos.11.0", "macosx_11_0_x86_64", "libmicrotess.dylib"),
    "macos-arm64": Target("aarch64-macos.11.0", "macosx_11_0_arm64", "libmicrotess.dylib"),
}


def host_platform() -> str:
    system = {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")
    return f"{system}-{'arm64' if platform.machine().lower() in ('arm64', 'aarch64') else 'x64'}"


def build_stamp() -> str:
    """What `microtess.core` expects of the library that it loads."""
    package = (CORE.parent / "microtess" / "__init__.py").read_text(encoding="utf-8")
    (version,) = re.findall(r'^__version__ = "(.*)"', package, re.MULTILINE)
    return f"{version} {zlib.crc32(HEADER.read_text(encoding='utf-8').encode())}"


def compile_with_core(target: Target, output: Path, *more: str) -> None:
    sources = [
        str(source) for source in (*sorted(CORE.rglob("*.c")), *sorted(CORE.parent.glob("*.c")))
    ]
    more = (f"-I{CORE}", f'-DBUILD_STAMP="{build_stamp()}"', *more)
    compiler = [sys.executable, "-m", "ziglang", "cc", "-target", target.triple]
    subprocess.run([*compiler, *FLAGS, *WARNINGS, *sources, *more, "-o", str(output)], check=True)


def compile_library(target: Target, folder: Path) -> Path:
    compile_with_core(target, folder / target.library, "-shared", "-fPIC", "-s")
    return folder / target.library


def write_declarations(folder: Path) -> Path:
    """Writes the header as a Python module. Parsing it at each start would take a tenth of a
    second."""
    ffi, path = cffi.FFI(), folder / "_declarations.py"
    ffi.cdef(re.sub(r"^#.*|MT_API", "", HEADER.read_text(encoding="utf-8"), flags=re.MULTILINE))
    ffi.cdef("const char *mt_build_stamp(void);")
    ffi.set_source(path.stem, None)
    text: Any = io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()):
        ffi.emit_python_code(text)
    path.write_text(f"{text.getvalue()}STAMP = {build_stamp()!r}\n", encoding="utf-8")
    return path


def built_files(target: Target, folder: Path) -> list[Path]:
    """What the library's package needs besides its sources."""
    return [compile_library(target, folder), write_declarations(folder), HEADER]


class CoreHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        target = TARGETS[host_platform()]
        self._folder = tempfile.TemporaryDirectory()
        for file in built_files(target, Path(self._folder.name)):
            build_data["force_include"][str(file)] = f"microtess/{file.name}"
        build_data.update(tag=f"py3-none-{target.wheel_tag}", pure_python=False)
