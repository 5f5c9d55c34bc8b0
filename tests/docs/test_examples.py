"""Every import, Python name, command line and path that the docs show must exist."""

import re
import shlex
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer

from stapes.cli.main import _app
from stapes.codecs.registry import ENTRY_POINT_GROUP

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)
NOT_PYTHON = {ENTRY_POINT_GROUP, "stapes.json", "stapes.db", "stapes.h"}

pytestmark = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, *languages):
    found = FENCE.findall(page.read_text(encoding="utf-8"))
    return [block.replace("\\\n", " ") for language, block in found if language in languages]


def inline(page):
    return re.findall(r"`([^`\n]+)`", FENCE.sub("", page.read_text(encoding="utf-8")))


def command_lines(texts):
    """The words after each `stapes`, up to a comment, a redirection or the end of a substitution."""
    starts = r'(?:^\s*(?:\$ |[A-Z_]+=\S+ )*|\$\(|="|/bin/)stapes ([a-z-].*)'
    for text in texts:
        for line in re.findall(starts, text, re.MULTILINE):
            line = re.split(r' #| >| \| (?!-)|\)|"$(?<!\w")', line)[0]
            yield shlex.split(line.removesuffix('"') if line.count('"') % 2 else line)


def find_command(words):
    command = typer.main.get_command(_app(words))
    while words and hasattr(command, "commands") and re.fullmatch("[a-z][a-z-]*", words[0]):
        assert words[0] in command.commands, f"no command is called {words[0]}"
        command, words = command.commands[words[0]], words[1:]
    return command, words


def test_every_command_has_the_options_that_are_shown(page):
    for line in command_lines([*blocks(page, "sh", "ini", "", "console"), *inline(page)]):
        command, words = find_command(line)
        known = {name for parameter in command.params for name in parameter.opts + parameter.secondary_opts}
        shown = {match[1] for word in words if (match := re.match(r"\[?(--?[a-z][a-z-]*)", word))}
        assert shown <= known | {"-h", "--help"}, line


def test_every_shell_example_is_a_whole_call(page):
    for line in command_lines(blocks(page, "sh")):
        command, words = find_command(line)
        if not any(word.startswith("[") for word in words):
            context = command.context_class(command)
            command.make_parser(context).parse_args(list(words))


def test_every_import_works(page):
    for block in blocks(page, "python"):
        for module, names in re.findall(r"^\s*from (stapes\S*) import (.*)", block, re.MULTILINE):
            for name in names.split("#")[0].split(","):
                resolve_name(f"{module}.{name.strip()}")


def test_every_python_name_exists(page):
    for text in [*blocks(page, "python"), *inline(page)]:
        for name in set(re.findall(r"(?<![\w./@-])stapes(?:\.\w+)+", text)) - NOT_PYTHON:
            if not name.startswith("stapes.example."):
                resolve_name(name)


def test_every_path_of_the_project_exists(page):
    for text in [*blocks(page, "sh"), *inline(page)]:
        for path in re.findall(r"(?<![\w/])(?:src|csrc|tests|benchmarks|examples|docs)/[\w./-]*", text):
            assert (ROOT / path).exists(), path
        for path in re.findall(r"(?<![\w/])stapes/[\w/]*\.py", text):
            assert (ROOT / "src" / path).exists(), path
