"""The manual's links lead somewhere, and its commands parse."""

import re

import click
import pytest
from manual import commands
from support import PROJECT

from perfkit.cli import main

PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *sorted(PROJECT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT)))


def test_the_index_has_every_page():
    listed = re.findall(r"\((\S+\.md)\)", (PROJECT / "docs" / "README.md").read_text("utf-8"))
    assert {page.name for page in PAGES[2:]} == {*listed, "README.md"}


@each_page
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@each_page
def test_commands_have_only_options_that_exist(page):
    for name, *arguments in commands(page):
        context = click.Context(main)
        command = main.get_command(context, name)
        own = arguments[: arguments.index("--")] if "--" in arguments else arguments
        known = {flag for p in command.get_params(context) for flag in p.opts + p.secondary_opts}
        assert {word.partition("=")[0] for word in own if word.startswith("--")} <= known
