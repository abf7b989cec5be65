"""The manual's generated parts are current, and its links lead somewhere."""

import re
import sys
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from support import ROOT, run

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links_in(page):
    inline = [child for token in tokens_of(page) for child in token.children or ()]
    targets = [one.attrs.get("href") or one.attrs.get("src") for one in inline]
    return [unquote(target) for target in targets if target and not urlsplit(target).scheme]


def anchors_in(page):
    """As GitHub and GitLab derive them from the headings."""
    tokens = tokens_of(page)
    titles = [tokens[i + 1].content for i, one in enumerate(tokens) if one.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    for link in links_in(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_in(target)):
            yield link


def test_the_generated_parts_are_up_to_date():
    done = run(sys.executable, ROOT / "docs/generate.py", "--check", status=None)
    assert done.returncode == 0, (
        f"Run .venv/bin/python docs/generate.py\n{done.stdout}{done.stderr}"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert list(broken_links(page)) == []


def test_a_broken_link_is_found(tmp_path):
    (page := tmp_path / "a.md").write_text(
        "# The `a.b` page\n\n[ok](#the-ab-page) [no](a.md#other)\n\n|x|\n|-|\n|![no](b.png)|\n"
    )
    assert list(broken_links(page)) == ["a.md#other", "b.png"]


def test_the_readme_lists_every_page():
    listed = {ROOT / link.partition("#")[0] for link in links_in(ROOT / "README.md")}
    assert [page.name for page in PAGES if page not in listed] == ["README.md"]
