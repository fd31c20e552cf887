import json
import xml.etree.ElementTree as ElementTree

import click
import pytest
from markdown_it import MarkdownIt

from regress.errors import ExitCode
from regress.plugins.manager import reporters
from regress.reports.document import Bullets, Check, Code, Heading, Report, Table, Text

HOSTILE = [
    "a|b`c``` </script><b>&amp;",
    "[x](javascript:alert(1)) ![y](z) *a* _b_ __c__ ~~d~~ \\| a_b_c",
    "# title",
    "- item",
    "12. item",
    "s::gemm[a=1,b=2]",
]
ESCAPES = "\x1b[2J\x1b]0;title\x07red\x00\r\x08\u202e"


def render(name, *blocks, checks=(), code=ExitCode.OK):
    return reporters()[name].render(Report({"text": list(blocks)}, list(blocks), code, list(checks)))


@pytest.mark.parametrize("text", HOSTILE)
def test_markdown_shows_text_as_it_is(text):
    source = render("markdown", Heading(text), Text(text), Bullets([text]), Table(("h",), [(text,)]), Code(text))
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(source)
    inlines = [token.children for token in tokens if token.type == "inline"]
    assert [[(child.type, child.content) for child in each] for each in inlines] == [
        [("text", shown)] for shown in (text, text, text, "h", text)
    ]
    assert [token.content for token in tokens if token.type == "fence"] == [text + "\n"]


@pytest.mark.parametrize("name", ["terminal", "markdown", "junit", "json"])
def test_no_format_passes_on_a_control_character(name):
    blocks = Heading(ESCAPES), Text(ESCAPES), Bullets([ESCAPES]), Table((ESCAPES,), [(ESCAPES,)]), Code(ESCAPES)
    text = render(
        name, *(block for block in blocks if name != "json"), checks=[Check(ESCAPES, ESCAPES, "failed", ESCAPES)]
    )
    assert "\x1b[2J" not in text
    assert click.unstyle(text).replace("\n", "").replace("\t", "").isprintable()


def test_a_table_fits_80_columns_and_keeps_each_name_whole(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    name, prose = "suite::gemm[" + "m=128," * 9 + "]", "the program was not built for this GPU " * 4
    rows = [(name, "regressed (newly failing)", "0/39", prose), ("short", "unchanged", "0/39", "0/39")]
    text = click.unstyle(render("terminal", Table(("Case", "Change", "Baseline", "Candidate"), rows)))
    assert max(map(len, text.splitlines())) <= 80
    assert name in text.splitlines()
    assert text.split().count("program") == 4


def test_junit_keeps_names_and_counts():
    checks = [
        Check("g", HOSTILE[0], "failed", "first\nsecond é"),
        Check("g", "b", "passed"),
        Check("h", "c", "skipped"),
    ]
    root = ElementTree.fromstring(render("junit", checks=checks, code=ExitCode.FINDING))
    assert (root.get("tests"), root.get("failures"), root.get("skipped")) == ("3", "1", "1")
    failed = root.find("testsuite/testcase")
    assert (failed.get("name"), failed[0].get("message"), failed[0].text) == (HOSTILE[0], "first", "first\nsecond é")


def test_junit_is_never_green_when_the_command_was_not():
    root = ElementTree.fromstring(render("junit", Text("nothing ran"), code=ExitCode.NO_ANSWER))
    assert root.find("testsuite/testcase/error").text == "nothing ran"


def test_json_has_its_schema_and_no_nan():
    text = reporters()["json"].render(Report({"x": float("nan")}, []))
    assert json.loads(text) == {"schema": 1, "x": None}
