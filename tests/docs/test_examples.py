"""Every shell and Python example of the manual runs, each page in a folder of its own.

A block after a line `<!-- not run: REASON -->` only has its commands' options checked. A TOML block
that starts with `# NAME` is saved under that name. `example_files` makes whatever else is named.
"""

import re
import shlex
import textwrap
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import click
import pytest
from click.testing import CliRunner
from example_files import provide, variables

from alignflow.cli import main

from servers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(
    r"^(?: *(<!-- not run: [^\n]+ -->)\n+)? *```(\w*)\n(.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)


class Block(NamedTuple):
    place: str
    language: str
    code: str
    runs: bool

    def commands(self):
        if self.language not in ("sh", "console"):
            return []
        lines = self.code.replace("\\\n", "").splitlines()
        if self.language == "console":
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        return [words for line in lines if (words := shlex.split(line, comments=True))]


def blocks(page):
    text = page.read_text()
    for found in FENCED.finditer(text):
        line = text.count("\n", 0, found.start(3))
        yield Block(f"{page.name}:{line}", found[2], textwrap.dedent(found[3]), not found[1])


def run_command(words, place):
    assert words[0] == "alignflow", f"{place}: mark this block as not run, with the reason"
    provide(word for before, word in pairwise(words[1:]) if before != "--out")
    done = CliRunner().invoke(main, words[1:], catch_exceptions=False)
    assert done.exit_code == 0, f"{place}: {shlex.join(words)}\n{done.output}"


def check_options(words):
    command = main.get_command(click.Context(main), words[1])
    assert command or words[1].startswith("-"), f"there is no command {words[1]}"
    if command and "--help" not in words:
        command.make_context(words[1], words[2:])


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(blocks(page))], ids=lambda p: p.name
)
def test_the_examples_run(page, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in blocks(page):
        if block.language == "toml" and (named := re.match(r"# (\S+)\n", block.code)):
            Path(named[1]).write_text(block.code)
        if block.runs and block.language in ("python", "toml"):
            provide(re.findall(r'"([^"\n]+)"', block.code))
        if block.runs and block.language == "python":
            names = variables(block.code) | names
            exec(compile(block.code, block.place, "exec"), names)
        for words in block.commands():
            if block.runs:
                if words[1:2] == ["run"]:
                    request.getfixturevalue("prefect_server")
                run_command(words, block.place)
            elif words[0] == "alignflow":
                check_options(words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes_and_no_link_is_broken(page):
    text = page.read_text()
    plain = [block.code for block in blocks(page) if block.language not in ("sh", "console")]
    assert not re.search(r"^(\$ )?alignflow [a-z]+ ", "".join(plain), re.MULTILINE)
    assert not re.search(r"^    alignflow ", FENCED.sub("", text), re.MULTILINE)
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


def test_every_command_is_listed_with_its_kinds_of_options():
    text, context = (ROOT / "docs/commands.md").read_text(), click.Context(main)
    for name in main.list_commands(context):
        [row] = re.findall(rf"^\| `{name}[ `].*", text, re.MULTILINE)
        options = {option.name for option in main.get_command(context, name).params}
        marks = {"R": "as_is", "L": "effort", "W": "workers"}
        assert row.split("|")[-2].split() == [mark for mark in marks if marks[mark] in options]
