"""Installing the macros of a user's .sql file, which defines a measure or a signal."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import duckdb

from itemcf_db.catalog.sql_files import format_late_bound_macro, read_sql_files
from itemcf_db.database.executor import Database, translate_error
from itemcf_db.errors import OptionError

# It matches lowercase tokens joined by single spaces. The lookahead rejects a name that is qualified by a schema.
STATEMENT_HEAD = re.compile(
    r'(?:(?P<create>create) (?:or replace )?|comment on )(?:macro|function) (?:table )?"?(?P<name>\w+)"? (?!\.)'
)


@dataclass(frozen=True)
class MacroKind:
    """A kind of table macro that a user can define."""

    noun: str  # What messages call it.
    suffix: str  # The end of such a macro's name.
    contract: str  # Its required parameters and columns, as the last sentences of an error message.


def install_if_file(db: Database, name_or_path: str, kind: MacroKind) -> str:
    """Return the name of a macro of `kind`, without its suffix. A path to a .sql file is installed first."""
    if name_or_path.lower().endswith(".sql"):
        return _install_file(db, Path(name_or_path), kind)
    return name_or_path


def _install_file(db: Database, path: Path, kind: MacroKind) -> str:
    built_in_names = {file.name for file in read_sql_files()}
    created_names = []
    for statement in _read_statements(path, kind):
        tokens = _tokenize(statement)
        head = STATEMENT_HEAD.match(" ".join(token.strip() for token in tokens).lower())
        if not head:
            raise OptionError(f"{path} may contain only CREATE MACRO and COMMENT ON MACRO statements.")
        macro_name = head["name"]
        if macro_name in built_in_names:
            raise OptionError(f"{path} would replace the built-in macro {macro_name}. Rename your macro.")
        if head["create"]:
            created_names.append(macro_name)
            db.execute(_format_late_bound_definition(macro_name, _add_or_replace(tokens)))
        else:
            db.execute(statement)
    names = [name.removesuffix(kind.suffix) for name in created_names if name.endswith(kind.suffix)]
    if len(names) != 1:
        raise OptionError(f"{path} must define exactly one {kind.noun}; got {len(names)}. {kind.contract}")
    return names[0]


def _read_statements(path: Path, kind: MacroKind) -> list[str]:
    try:
        return [statement.query for statement in duckdb.extract_statements(path.read_text("utf-8-sig"))]
    except (OSError, UnicodeError) as error:
        raise OptionError(t"Cannot read the {kind.noun} in {path}: {error}") from error
    except duckdb.Error as error:
        raise OptionError(t"{path}: {translate_error(error)}") from error


def _tokenize(statement: str) -> list[str]:
    """Return the tokens of `statement`, each with its trailing whitespace. A comment becomes one space."""
    encoded = statement.encode()  # The offsets of `duckdb.tokenize` count bytes.
    boundaries = [*duckdb.tokenize(statement), (len(encoded), None)]
    tokens: list[str] = []
    for (start, token_type), (end, _) in pairwise(boundaries):
        if token_type != duckdb.token_type.comment:
            tokens.append(encoded[start:end].decode())
        elif tokens:
            tokens[-1] += " "
    return tokens


def _add_or_replace(tokens: list[str]) -> list[str]:
    """Turn the tokens of CREATE into those of CREATE OR REPLACE."""
    if tokens[1].strip().lower() == "or":
        return tokens
    return [tokens[0], "OR REPLACE ", *tokens[1:]]


def _format_late_bound_definition(macro_name: str, tokens: list[str]) -> str:
    """Rewrite a table macro to be bound when it is called, as the built-in ones are. A scalar macro is unchanged.

    Late binding also avoids DuckDB's spurious error about a parameter that is missing from a GROUP BY.
    """
    words = [token.strip().lower() for token in tokens]
    as_table_indices = [index for index, pair in enumerate(pairwise(words)) if pair == ("as", "table")]
    if len(as_table_indices) != 1:
        return "".join(tokens)
    (as_index,) = as_table_indices
    parameters_start = words.index("(") + 1
    head = "".join(tokens[:parameters_start])
    parameters = "".join(tokens[parameters_start : as_index - 1]).strip()
    body = "".join(tokens[as_index + 2 :]).strip().removesuffix(";")
    return head + format_late_bound_macro(macro_name, parameters, body)
