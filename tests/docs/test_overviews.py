"""The pages that describe the whole must keep up with its parts."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def test_the_index_lists_every_page():
    index = (DOCS / "index.md").read_text(encoding="utf-8")
    pages = {page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")} - {"index.md"}
    assert {page for page in pages if f"]({page}" not in index} == set()


def test_the_architecture_has_every_row_of_every_contract():
    page = (DOCS / "architecture.md").read_text(encoding="utf-8")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    for contract in project["tool"]["importlinter"]["contracts"]:
        for layer in set(contract["layers"]) - {"__main__"}:
            row = ", ".join(f"`{name}`" for name in layer.split(" | "))
            assert any(f"{before} {row} {after}" in page for before in "|>" for after in "|>"), row
