"""The manual names nothing that does not exist, and leaves out no page, command or setting."""

import io
import re
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest
from django.core.management import get_commands, load_command_class
from markdown_it import MarkdownIt

from facedb import cli
from landmarking.analysing import table_analyses

ROOT = Path(__file__).parents[2]
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*ROOT.glob("*.md"), *MANUAL, *ROOT.glob("landmarking/builtin/*.md")]
OPTION, SETTING = r"(?<![\w-])--[a-z][\w-]*", r"FACEDB_[A-Z0-9_]*[A-Z0-9]"


@cache
def tokens(page):
    blocks = MarkdownIt("js-default").parse(page.read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def links(page):
    return [target for token in tokens(page) if (target := token.attrs.get("href") or token.attrs.get("src"))]


def anchors(page):
    """As GitHub makes them."""
    return {
        re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
        for title in re.findall(r"(?m)^#+ (.*)", page.read_text())
    }


def code():
    """Each line of code in the pages, less its comment."""
    for page in PAGES:
        for token in tokens(page):
            if token.type in ("code_inline", "fence"):
                yield from (
                    (page.name, line.split(" # ")[0]) for line in token.content.replace("\\\n", "").splitlines()
                )


def uses():
    """Each use of the command: its page, the words that choose a parser, and its options."""
    for page, line in code():
        found = re.search(r"(?:^|=\S+ |manage\.py )(?:facedb |(?<=manage\.py ))([a-z][\w-]*) ?([a-z][\w-]*)?(.*)", line)
        if found and found[1] not in ("test", "lint"):  # manage.py's own
            words = found.group(1, 2) if found[1] in ("analyse", "dataset") and found[2] else (found[1],)
            yield page, words, re.findall(OPTION, found[3])


@cache
def options_of(command, *action):
    """None if there is no such command."""
    name = command.replace("-", "_")
    if command not in cli.FILE_COMMANDS and name not in get_commands():
        return None
    with redirect_stdout(printed := io.StringIO()), pytest.raises(SystemExit) as end:
        if command in cli.FILE_COMMANDS:
            import_module(cli.FILE_COMMANDS[command]).main([*action, "--help"])
        else:
            parser = load_command_class(get_commands()[name], name).create_parser("facedb", name)
            parser.called_from_command_line = True
            parser.parse_args([*action, "--help"])
    return None if end.value.code else set(re.findall(OPTION, printed.getvalue()))


@cache
def source():
    folders = ("facedb", "landmarking", "tests")
    paths = [ROOT / "manage.py", *(path for folder in folders for path in (ROOT / folder).rglob("*.py"))]
    return "".join(path.read_text() for path in paths)


def test_every_link_leads_to_a_file_and_its_heading():
    dead = []
    for page in PAGES:
        for link in links(page):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if "://" not in link and not (target.exists() and (not anchor or anchor in anchors(target))):
                dead.append((page.name, link))
    assert dead == []


def test_the_index_lists_every_page_and_some_page_shows_every_picture():
    listed = {link.partition("#")[0] for link in links(ROOT / "docs/README.md")}
    assert {page.name for page in MANUAL} - listed == {"README.md"}
    shown = {Path(link).name for page in PAGES for link in links(page)}
    assert {picture.name for picture in ROOT.glob("docs/images/*")} - shown == set()


def test_every_command_that_is_shown_exists_and_takes_its_options():
    wrong = [
        (page, words, options)
        for page, words, options in uses()
        if options_of(*words) is None or not set(options) <= options_of(*words)
    ]
    assert wrong == []


def test_every_option_that_is_named_alone_belongs_to_some_command():
    parsers = {words for _, words, _ in uses()} | {("analyse", name) for name in table_analyses()}
    known = {option for words in parsers for option in options_of(*words) or ()}
    known |= set(re.findall(f'"({OPTION})"', source()))  # of the benchmarks and the recipes of the models
    named = [(page, option) for page, line in code() if line.startswith("--") for option in re.findall(OPTION, line)]
    assert [(page, option) for page, option in named if option not in known] == []


def test_every_command_in_the_help_is_in_the_manual():
    assert set(re.findall(r"(?m)^  ([a-z-]+)", cli.HELP)) - {words[0] for _, words, _ in uses()} == set()


def test_the_settings_in_the_manual_are_those_that_are_read():
    named = {name for page in PAGES for name in re.findall(SETTING, page.read_text())}
    assert named - set(re.findall(SETTING, source())) == set()
    assert set(re.findall(SETTING, (ROOT / "facedb/settings.py").read_text())) - named == set()


def test_every_path_and_module_that_is_named_exists():
    top = r"(?<![\w/.~-])(?:facedb|landmarking|analytics|tests|templates)"
    missing = []
    for page, line in code():
        paths = re.findall(rf"{top}/[\w./*-]*", line)
        paths += [f"{module.replace('.', '/')}*" for module in re.findall(rf"-m ({top}\.[\w.]+)", line)]
        missing += [(page, path) for path in paths if not any(ROOT.glob(path.rstrip("/")))]
    assert missing == []


def test_the_credits_name_every_dependency():
    credited = set(re.findall(r"[\w.-]*\w", (ROOT / "docs/credits.md").read_text().lower()))
    assert set(re.findall(r"(?m)^([\w.-]+)==", (ROOT / "constraints.txt").read_text().lower())) - credited == set()
