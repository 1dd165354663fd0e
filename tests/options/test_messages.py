"""Error messages are data, and each interface spells their options and commands in its own syntax."""

import ast
import pickle
import re
from pathlib import Path

import pytest

import itemcf_db
from itemcf_db import OptionError, Recommender
from itemcf_db.errors import ErrorCode
from itemcf_db.messages import CLI_STYLE, FILE, ID, PYTHON_STYLE, Command, Message, Option
from itemcf_db.server.app import HttpStyle

PACKAGE_DIRECTORY = Path(itemcf_db.__file__).parent
CLI_SYNTAX = re.compile(r"(?<![\w-])(--[a-z]|-n\b)|(`|: )itemcf-db (?!demo)")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reference", "cli", "python", "http"),
    [
        (Option("min_support"), "--min-support", "min_support", "--min-support"),
        (Option("split", "random"), "--split random", 'split="random"', "--split random"),
        (Option("params"), "--param", "params", "--param"),
        (Option("items"), "--item", "items", "item"),
        (Option("n"), "-n", "n", "n"),
        (Option("max_per"), "--max-per", "max_per", "max_per"),
        (Option("repeats", 3), "--repeats 3", "repeats=3", "repeats=3"),
        (Option("why", True), "--why", "why=True", "why=true"),
        (Option("backfill", False), "--no-backfill", "backfill=False", "--no-backfill"),
        (Option("rating_scale", "-1..10"), "--rating-scale=-1..10", 'rating_scale="-1..10"', "--rating-scale=-1..10"),
        (Option("where"), "--where", "where", "--where"),
        (Option("db"), "--db", "Recommender()", "--db"),
        (Command("build"), "`itemcf-db build`", "`build()`", "`itemcf-db build`"),
        (Command("build", k=5), "`itemcf-db build --k 5`", "`build(k=5)`", "`itemcf-db build --k 5`"),
        (Command("similar", user=ID), "`itemcf-db similar --user ID`", "`similar(user=...)`", "`/similar?user=ID`"),
        (
            Command("load", "clicks", FILE),
            "`itemcf-db load clicks FILE`",
            "`load_clicks(...)`",
            "`itemcf-db load clicks FILE`",
        ),
        (
            Command("sql", "DELETE FROM clicks", write=True),
            "`itemcf-db sql --write 'DELETE FROM clicks'`",
            '`sql("DELETE FROM clicks", write=True)`',
            "`itemcf-db sql --write 'DELETE FROM clicks'`",
        ),
    ],
)
def test_reference_is_spelled_for_each_interface(reference, cli, python, http):
    message = Message(t"{reference}")
    assert [message.render(style) for style in (CLI_STYLE, PYTHON_STYLE, HttpStyle())] == [cli, python, http]


@pytest.mark.parametrize("value", ["--user", "run `itemcf-db build`", "/tmp/--k/log.csv", "{Option('k')}"])
def test_interpolated_text_is_not_respelled(value):
    assert str(OptionError(t"Cannot read {value}.")) == f"Cannot read {value}."


def test_nested_error_keeps_its_options_through_pickling():
    cause = OptionError(t"{Option('k')} cannot be {1234:,}.")
    error = OptionError(t"{cause} Lower {Option('n')}.", code=ErrorCode.INVALID_VALUE)
    error = pickle.loads(pickle.dumps(error))
    assert (error.options, error.code) == (("k", "n"), ErrorCode.INVALID_VALUE)
    assert error.render(CLI_STYLE) == "--k cannot be 1,234. Lower -n."
    assert str(error) == "k cannot be 1,234. Lower n."


def test_api_error_carries_option_and_code():
    with Recommender() as recommender:
        with pytest.raises(OptionError, match=r"^items cannot be") as raised:
            recommender.recommend(items=[""])
        assert (raised.value.options, raised.value.code) == (("items",), ErrorCode.INVALID_VALUE)


def find_error_texts():
    """Yield the literal text of every template string and raised error of the library, outside `Option` calls."""
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py")):
        if path.parent.name == "cli":
            continue
        tree = ast.parse(path.read_text("utf-8"))
        for message in ast.walk(tree):
            if isinstance(message, ast.Raise | ast.TemplateStr):
                nodes = list(ast.walk(message))
                flag_overrides = {node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "flag"}
                for node in nodes:
                    if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in flag_overrides:
                        yield node.value


def test_no_error_has_cli_syntax_as_plain_text():
    texts = list(find_error_texts())
    assert len(texts) > 200
    assert [text for text in texts if CLI_SYNTAX.search(text)] == []
