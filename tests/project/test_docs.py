"""The docs name everything that is public, and what they show exists."""

import re
import shlex
import tomllib

import click
import pytest

from regress import api, extending
from regress.cli.main import cli
from regress.errors import ExitCode
from regress.model import Argument
from regress.plugins import hookspecs
from regress.suite import schema
from regress.toolchains.config import ToolchainEntry
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TABLES = (schema.SuiteTable, schema.KernelTable, schema.CaseTable, schema.CheckTable, schema.XfailTable, Argument)
NAMES = {
    "suites.md": {key for table in (*TABLES, schema.MetricTable) for key in table.__struct_fields__},
    "toolchains.md": set(ToolchainEntry.__struct_fields__),
    "plugins.md": {name for name in vars(hookspecs) if name.startswith("regress_")} | set(extending.__all__),
    "python-api.md": {*api.__all__, *api.Options.__annotations__},
    "commands.md": set(cli.list_commands(click.Context(cli))),
    "architecture.md": {path.stem for path in (ROOT / "regress").iterdir() if path.stem[0] != "_"} - {"py"},
}


def blocks(page, *languages):
    return [
        text
        for language, text in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
        if language in languages
    ]


@pytest.mark.parametrize("page", NAMES)
def test_every_public_name_is_in_its_reference(page):
    text = re.sub(r"^```.*?^```", "", (ROOT / "docs" / page).read_text(), flags=re.M | re.S)
    quoted = set(re.findall(r"\w+", " ".join(re.findall("`([^`]+)`", text))))
    assert NAMES[page] - quoted == set()


def test_every_exit_code_is_explained():
    text = (ROOT / "docs/commands.md").read_text()
    assert {int(code) for code in re.findall(r"^\| (\d+) \|", text, re.M)} == set(ExitCode)


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_toml_parses(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], anchor
    for text in blocks(page, "toml"):
        assert tomllib.loads(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_shown_have_the_options_shown(page):
    text = "".join(blocks(page, "sh", "console")).replace("\\\n", " ")
    for line in re.findall(r"^(?:\$ )?regress ([a-z].*)", text, re.M):
        words, command = shlex.split(line, comments=True), cli
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
        known = {"--help"} | {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        ours = words[: words.index("--")] if "--" in words else words
        assert {word.partition("=")[0] for word in ours if re.match("--?[a-z]", word)} <= known, line
