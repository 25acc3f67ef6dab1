"""The manual's links lead somewhere, and so do the pages that code and messages name."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[1]
MARKDOWN = MarkdownIt().enable("table")
PAGE_IN_CODE = re.compile(rb"(?<![\w/])docs/[\w/-]+\.md(?:#[\w-]+)?")


def links(page):
    """The page's links and images that stay within the repository."""
    inline = [child for token in MARKDOWN.parse(page.read_text()) for child in token.children or ()]
    urls = [token.attrs.get("href", token.attrs.get("src")) for token in inline]
    return [url for url in urls if url is not None and not urlsplit(url).scheme]


def anchors(page):
    """The anchors that GitHub gives to the page's headings."""
    tokens = MARKDOWN.parse(page.read_text())
    titles = [tokens[i + 1].content for i, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def target(origin, url):
    path = unquote(urlsplit(url).path)
    return (origin.parent / path).resolve() if path else origin


def is_broken(origin, url):
    file, anchor = target(origin, url), urlsplit(url).fragment
    return not file.exists() or bool(anchor and file.suffix == ".md" and anchor not in anchors(file))


def broken_links(root):
    pages = [*root.glob("*.md"), *root.glob("docs/**/*.md")]
    return [
        f"{page.relative_to(root)}: {url}" for page in pages for url in links(page) if is_broken(page, url)
    ]


def unreachable_pages(root):
    seen, todo = set(), [root / "docs/README.md"]
    while todo:
        page = todo.pop()
        if page not in seen and page.suffix == ".md" and page.exists() and page.is_relative_to(root / "docs"):
            seen.add(page)
            todo += [target(page, url) for url in links(page)]
    return [str(page.relative_to(root)) for page in root.glob("docs/**/*.md") if page not in seen]


def broken_mentions(root):
    folders = ("reconciler", "hack", "samples", "deploy", "crds", ".ci", "tests/harness")
    files = [file for folder in folders for file in (root / folder).rglob("*")]
    return [
        f"{file.relative_to(root)}: {url.decode()}"
        for file in files
        if file.is_file() and file.suffix != ".pyc"
        for url in PAGE_IN_CODE.findall(file.read_bytes())
        if is_broken(root / "README.md", url.decode())
    ]


def test_every_link_in_the_manual_leads_to_a_file_and_a_heading():
    assert broken_links(ROOT) == []


def test_every_page_can_be_reached_from_the_index():
    assert unreachable_pages(ROOT) == []


def test_every_page_that_code_or_a_message_names_exists():
    assert broken_mentions(ROOT) == []


@pytest.mark.parametrize(
    ("check", "file", "text", "finding"),
    [
        (broken_links, "docs/a.md", "# A\n[x](gone.md)", "docs/a.md: gone.md"),
        (broken_links, "docs/a.md", "# A\n![x](gone.png)", "docs/a.md: gone.png"),
        (broken_links, "docs/a.md", "# A\n[x](#b)\n```\n# B\n```", "docs/a.md: #b"),
        (broken_links, "README.md", "| T |\n|---|\n| [x](docs/a.md#b) |", "README.md: docs/a.md#b"),
        (unreachable_pages, "docs/guides/b.md", "[A](../a.md)", "docs/guides/b.md"),
        (broken_mentions, "reconciler/a.py", '"See docs/b.md."', "reconciler/a.py: docs/b.md"),
    ],
)
def test_the_checks_find_what_is_broken(tmp_path, check, file, text, finding):
    def write(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)

    write("docs/README.md", "[A](a.md#a)")
    write("docs/a.md", "# A")
    assert check(tmp_path) == []

    write(file, text)

    assert check(tmp_path) == [finding]
