"""Every `wakeful` command that the manual shows exists, with its options."""

import re

import click
import pytest
from docs_pages import PAGES, blocks

from wakeful.cli import main


def unknown_words(line):
    command, words = main, line.split()
    while isinstance(command, click.Group) and words and re.fullmatch("[a-z][a-z-]*", words[0]):
        name = words.pop(0)
        if (command := command.get_command(click.Context(command), name)) is None:
            return [name]
    options = {"--help"} | {name for each in command.params for name in each.opts + each.secondary_opts}
    return [name for name in re.findall(r"(?<!\S)--[a-z-]+", line) if name not in options]


def test_the_commands_of_the_manual_exist():
    lines = []
    for page in PAGES:
        typed = "".join(text for language, text in blocks(page) if language == "sh")
        lines += re.findall(r"(?:^ *|\(|exec \w+ )wakeful ([^#|&)\n]+)", typed, re.MULTILINE)
        lines += re.findall(r"`wakeful ([^`]+)`", page.read_text())
    assert len(lines) > 100
    assert {line: words for line in lines if (words := unknown_words(line))} == {}


@pytest.mark.parametrize(("line", "word"), [("begin", "begin"), ("users drop ann", "drop"), ("list --all", "--all")])
def test_a_mistake_in_a_command_is_found(line, word):
    assert unknown_words(line) == [word]
