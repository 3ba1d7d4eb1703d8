import inspect
import re
import shlex
from pathlib import Path

import jax
import pytest

import jaxzeta as jz
from jaxzeta.cli.app import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    if "import gymnax" in page.read_text("utf-8"):
        pytest.importorskip("gymnax")
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.S):
            if language == "python":
                exec(compile(code, page.name, "exec"), names)
            for command in re.findall(r"^jaxzeta (.* --.*)", code, re.M):
                assert run(shlex.split(command, comments=True)) == 0


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]


def test_the_reference_names_everything_public():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in jz.__all__ if f"::: jaxzeta.{name}" not in text] == ["__version__"]


@pytest.mark.parametrize("name", [x for x in jz.__all__ if inspect.isfunction(getattr(jz, x))])
def test_a_public_function_documents_its_contract(name):
    sections = "Args:", "Returns:", "Raises:", "Examples:"
    assert [x for x in sections if x not in getattr(jz, name).__doc__] == ["Returns:"] * (
        name == "check"
    )
