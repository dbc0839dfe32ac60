"""Rules of the repository, and the examples in its manual."""

import ast
import re
import tomllib

import pytest

import microtess
from support.data import ROOT


def test_the_library_never_imports_bpy():
    for path in ROOT.glob("native/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            names = (
                [each.name for each in node.names]
                if isinstance(node, ast.Import)
                else [getattr(node, "module", "")]
            )
            assert not {"bpy", "mathutils"} & set(names), path


def test_the_manifest_has_the_library_s_version():
    manifest = tomllib.loads((ROOT / "blender_manifest.toml").read_text())
    assert manifest["version"] == microtess.__version__


def test_the_settings_page_is_current():
    from tools.settings_page import PAGE, render

    assert PAGE.read_text() == render(), "run: python -m tools.settings_page"


@pytest.mark.parametrize(
    "page",
    [
        each.name
        for each in sorted(ROOT.glob("docs/*.md"))
        if "```python" in each.read_text(encoding="utf-8")
    ],
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    if any("bpy" in block for block in blocks):
        pytest.importorskip("bpy", reason="needs Blender's module")
    exec("\n".join(blocks), {})


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
