import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_wheel_lists_every_package():
    """An editable install finds a package that is not listed, so no other test would notice."""
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = (file.parent.relative_to(ROOT / "src") for file in ROOT.glob("src/**/*.py"))
    assert {".".join(folder.parts) for folder in folders} == {*listed} - {"rnnp.conf"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_row_of_a_table_has_as_many_cells_as_its_header(page):
    for table in re.findall(r"(?:^ *\|.*\n?)+", page.read_text("utf-8"), re.M):
        header, *rows = table.replace(r"\|", "").splitlines()
        assert [row for row in rows if row.count("|") != header.count("|")] == []
