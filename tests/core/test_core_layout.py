"""The shape of native/core: small folders, and dependencies that run one way."""

import graphlib
import re

import pytest

from support.data import ROOT

CORE = ROOT / "native/core"
# A folder may use only those before it.
FOLDERS = [
    ".",
    "base",
    "cage",
    "texture",
    "program",
    "lattice",
    "pattern",
    "surface",
    "kernels",
    "enclosure",
    "plan",
    "plan/error",
    "fill",
    "solid",
    "preview",
    "micro",
    "game",
    "formats",
]
# The budget search stands above all the planners, of which Error mode's has a folder of its own.
# A task makes a whole plan, which may include the search for collisions.
STANDS_WITH = {"plan/budget.c": "plan/error", "plan/task.c": "solid"}
MOST_FILES = 20

# Each file's code, without its comments.
SOURCES = {
    path.relative_to(CORE).as_posix(): re.sub(
        r"/\*.*?\*/", "", path.read_text(encoding="utf-8"), flags=re.DOTALL
    )
    for path in sorted(CORE.rglob("*.[ch]"))
}
DEFINITION = re.compile(r"^(?!static|INLINE|typedef)\w[\w *]*[ *](\w+)\([^;{]*\{", re.MULTILINE)
# The file that defines each function with external linkage.
HOMES = {name: file for file, code in SOURCES.items() for name in DEFINITION.findall(code)}


def folder_of(file):
    return file.rpartition("/")[0] or "."


def rank(file):
    return FOLDERS.index(STANDS_WITH.get(file, folder_of(file)))


def includes(file):
    return set(re.findall(r'^#include "(.*)"', SOURCES[file], re.MULTILINE))


def calls(file):
    """The other files whose functions this one names within its own."""
    bodies = re.findall(r"\) \{$(.*?)^\}", SOURCES[file], re.MULTILINE | re.DOTALL)
    names = re.findall(r"(?<![.>\w])\w+", " ".join(bodies))
    return {HOMES[name] for name in names if name in HOMES} - {file}


def test_the_scan_finds_includes_and_calls():
    assert "cage/cage.h" in includes("cage/weld.c")
    assert {"cage/weld.c", "base/parallel.c"} <= calls("cage/cage.c")
    declared = re.findall(r"MT_API [\w *]*?(mt_\w+)\(", SOURCES["microtess.h"])
    assert len(declared) > 30 and set(declared) <= set(HOMES)


def test_every_file_is_in_a_listed_folder():
    assert {folder_of(file) for file in SOURCES} == set(FOLDERS)
    assert [file for file in SOURCES if folder_of(file) == "."] == ["microtess.h"]


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_is_small(folder):
    assert sum(folder_of(file) == folder for file in SOURCES) <= MOST_FILES


def test_includes_name_the_folder():
    for file in SOURCES:
        assert includes(file) <= set(SOURCES), file


def test_a_folder_uses_only_those_before_it():
    for file in SOURCES:
        for used in includes(file) | calls(file):
            assert rank(used) <= rank(file), f"{file} uses {used}"


def test_no_files_depend_on_one_another_in_a_cycle():
    graphlib.TopologicalSorter({file: includes(file) | calls(file) for file in SOURCES}).prepare()
