"""The zips of all platforms, as far as they can be judged without running them."""

import hashlib
import os
import re
import struct
import subprocess
import tomllib
import zipfile

import pytest

from support.archives import extract_library, wheels_in
from support.data import ROOT
from support.processes import program

LINUX, MACOS = r"lib(c|m|pthread|dl)\.so\.\d|ld-linux.*", r"/usr/lib/libSystem\.B\.dylib"
WINDOWS = r"KERNEL32\.dll|api-ms-win-crt-.*"
# For each platform: its wheels' tag, its format in llvm-readobj's words, and its system libraries.
PLATFORMS = {
    "linux-x64": ("manylinux.*_x86_64", "elf64-x86-64", LINUX),
    "windows-x64": ("win_amd64", "COFF-x86-64", WINDOWS),
    "windows-arm64": ("win_arm64", "COFF-ARM64", WINDOWS),
    "macos-x64": ("macosx_.*_x86_64", "Mach-O 64-bit x86-64", MACOS),
    "macos-arm64": ("macosx_11_0_arm64", "Mach-O arm64", MACOS),
}
pytestmark = pytest.mark.slow
every_platform = pytest.mark.parametrize("platform", PLATFORMS)


def output_of(name, *arguments, **options):
    done = subprocess.run(
        [program(name), *arguments], capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@every_platform
def test_blender_accepts_it(platform, zips, tmp_path):
    blender = os.environ.get("BLENDER", "blender")
    user = os.environ | {"BLENDER_USER_RESOURCES": str(tmp_path)}
    arguments = ["--offline-mode", "--command", "extension", "validate", zips[platform]]
    assert "Success" in output_of(blender, *arguments, env=user)


@every_platform
def test_it_has_the_wheels_for_every_python_and_no_other_native_code(platform, zips):
    with zipfile.ZipFile(zips[platform]) as archive:
        manifest = tomllib.loads(archive.read("blender_manifest.toml").decode())
        others = {name for name in archive.namelist() if not name.endswith((".py", ".whl"))}
    wheels, tag = wheels_in(zips[platform]), PLATFORMS[platform][0]
    assert others == {"blender_manifest.toml", "LICENSE", "modifier/ready_made.blend"}
    assert manifest["platforms"] == [platform]
    assert manifest["wheels"] == [f"./{name}" for name in wheels]
    expected = [
        *(
            (f"cffi-.*-cp{python}-cp{python}-{tag}", rf"_cffi_backend\..*{python}.*\.(so|pyd)")
            for python in (312, 313, 314, 311)
        ),
        (f"microtess-.*-py3-none-{tag}", r"microtess/microtess\.h"),
        ("pycparser-.*-py3-none-any", r"pycparser/c_parser\.py"),
    ]
    for (name, wheel), (pattern, member) in zip(wheels.items(), expected, strict=True):
        assert re.fullmatch(rf"wheels/{pattern}\.whl", name)
        assert wheel.testzip() is None
        assert any(re.fullmatch(member, each) for each in wheel.namelist()), name


@every_platform
def test_a_blender_that_ignores_python_tags_picks_cffi_for_3_11(platform, zips):
    """Blender 4.2.0 installs the wheel with the highest version, and of those the last by name."""

    def rank(name):
        return [int(part) for part in name.split("-")[1].split(".")], name

    wheels = [name for name in wheels_in(zips[platform]) if name.startswith("wheels/cffi-")]
    assert "-cp311-" in max(wheels, key=rank)


@every_platform
def test_its_library_exports_the_header_and_needs_only_the_system(platform, zips, tmp_path):
    library, (_, kind, system) = extract_library(zips[platform], tmp_path), PLATFORMS[platform]
    listing = {
        "linux": ["llvm-nm", "--dynamic", "--defined-only"],
        "windows": ["llvm-readobj", "--coff-exports"],
        "macos": ["llvm-objdump", "--macho", "--exports-trie"],
    }[platform.split("-")[0]]
    header = (ROOT / "native/core/microtess.h").read_text(encoding="utf-8")
    declared = set(re.findall(r"^MT_API [^(]*\b(mt_\w+)\(", header, re.MULTILINE))
    exported = set(re.findall(r" _?(mt_\w+)$", output_of(*listing, library), re.MULTILINE))
    assert exported == declared | {"mt_build_stamp", "mt_fail_at_exit"}

    facts = output_of("llvm-readobj", "--needed-libs", library)
    needed = [each for each in facts.split("[")[-1].split()[:-1] if library.name not in each]
    assert f"Format: {kind}\n" in facts
    assert needed and [each for each in needed if not re.fullmatch(system, each)] == []


def test_the_library_for_apple_silicon_has_a_signature_that_fits(zips, tmp_path):
    """macOS kills a process that loads an Arm library without a valid signature."""
    library = extract_library(zips["macos-arm64"], tmp_path)
    commands = output_of("llvm-objdump", "--macho", "--private-headers", library)
    start = int(re.search(r"LC_CODE_SIGNATURE\s+cmdsize \d+\s+dataoff (\d+)", commands)[1])
    data = library.read_bytes()
    directory = start + struct.unpack_from(">I", data, start + 16)[0]
    magic, hashes, end, page_bits = struct.unpack_from(">I12xI12xI3xB", data, directory)
    code, page = data[:end], 1 << page_bits
    digests = b"".join(hashlib.sha256(code[at : at + page]).digest() for at in range(0, end, page))
    assert (magic, end) == (0xFADE0C02, start)
    assert data[directory + hashes :].startswith(digests)
