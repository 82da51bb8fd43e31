# SPDX-License-Identifier: BSD-3-Clause
"""Links between the pages of the manual, and the pages that the sources name."""

import re

from support import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("tests/*/README.md")]
SOURCES = [".ci", "apps", "control", "dataplane", "debian", "include", "perf", "scripts", "tests"]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """Of its headings, as GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" not in target:
            name, _, anchor = target.partition("#")
            yield (page.parent / name).resolve() if name else page, anchor


def test_every_link_leads_to_a_file_and_a_heading():
    found = [(page, *link) for page in PAGES for link in links(page)]
    broken = [
        f"{page.relative_to(ROOT)}: {path.name}#{anchor}"
        for page, path, anchor in found
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert found and not broken, "\n".join(broken)


def test_every_page_that_the_sources_name_exists():
    files = [path for folder in SOURCES for path in (ROOT / folder).rglob("*") if path.is_file()]
    # The tests of the last release name the pages that it had.
    files = [path for path in files if not {"released", "__pycache__"} & set(path.relative_to(ROOT).parts)]
    named = {
        (path.relative_to(ROOT), name)
        for path in files + PAGES
        for name in re.findall(r"(?<![\w/])docs/[\w/-]+\.(?:md|png|svg)", path.read_text(errors="replace"))
    }
    missing = [f"{path}: {name}" for path, name in sorted(named) if not (ROOT / name).exists()]
    assert named and not missing, "\n".join(missing)


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(ROOT.glob("docs/**/*.md")) - {path for path, _ in links(index)} == {index}
