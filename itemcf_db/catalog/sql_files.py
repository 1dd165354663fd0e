"""Reads the files in `sql/`, each of which defines one table, view or macro, and renders them for a model."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from itemcf_db.database.quoting import Sql, join_sql, render_sql

DEFINITION = re.compile(
    r"^CREATE (?:OR REPLACE )?(?P<kind>TABLE|VIEW|MACRO) (?:IF NOT EXISTS )?(?P<name>[\w.]+)", re.MULTILINE
)
TABLE_MACRO = re.compile(
    r"(?P<head>MACRO [\w.]*?(?P<name>\w+)\()(?P<parameters>.*?)\s*\) AS TABLE\n(?P<body>.*?);$",
    re.DOTALL | re.MULTILINE,
)
MODEL_SCHEMA = "cf_model"  # The default model's schema, which the files are written for.
LATE_BINDING_PARAMETER = "cf_late"
OWN_EVENT_PREFIX = "own "  # This prefix and an event type form the name of that type's signal.


def get_bundled_directory(name: str) -> Path:
    """Return the directory `sql` or `data`, which is inside the installed package, or next to it in a checkout."""
    package_directory = Path(__file__).parent.parent
    installed_directory = package_directory / name
    return installed_directory if installed_directory.is_dir() else package_directory.parent / name


@dataclass(frozen=True)
class SqlFile:
    directory_name: str  # The name of the file's directory.
    text: str
    is_variant: bool = False  # Whether the directory is in sql/variants. Its name is then the name of the variant.

    @cached_property
    def _definition(self) -> re.Match[str]:
        match = DEFINITION.search(self.text)
        assert match, self.text
        return match

    @property
    def name(self) -> str:
        """The name of the object that the file defines. It includes the schema unless the object is public."""
        return self._definition["name"]

    @cached_property
    def kind(self) -> str:
        """TABLE, MACRO, MACRO TABLE or VIEW, as in a COMMENT ON statement."""
        return "MACRO TABLE" if ") AS TABLE\n" in self.text else self._definition["kind"]

    @property
    def is_public(self) -> bool:
        return "." not in self.name

    @cached_property
    def is_per_model(self) -> bool:
        """Whether each model has a separate copy of the object."""
        return f"{MODEL_SCHEMA}." in (self.text if self.is_public else self.name)

    @property
    def comment(self) -> str:
        match = re.search(r"^COMMENT ON [\w ]+ IS\s+'(.*)';", self.text, re.MULTILINE | re.DOTALL)
        return match[1].replace("''", "'") if match else ""

    @property
    def signature(self) -> str:
        """The parameter list of a macro, on one line."""
        match = re.match(r"\((.*?)\) AS", self.text[self._definition.end() :], re.DOTALL)
        return " ".join(match[1].split()) if match else ""

    def qualify_name(self, schema: str) -> Sql:
        """Return the object's name in the model with the quoted `schema`. Public defaults stay in `main`."""
        if schema == MODEL_SCHEMA:
            return Sql(self.name)
        unqualified_name = self.name.rpartition(".")[2]
        return render_sql(t"{schema:sql}.{unqualified_name:sql}")

    def render_statements(self, schema: str = MODEL_SCHEMA) -> Sql:
        """Return the statements that install the object for the model with the quoted `schema`."""
        text = TABLE_MACRO.sub(_rewrite_as_late_bound, self.text, count=1)
        if schema != MODEL_SCHEMA:
            text = re.sub(rf"\b(?:{MODEL_SCHEMA}|main)\.", f"{schema}.", text)
            text = re.sub(rf"(MACRO|TABLE|VIEW) {self.name}\b", rf"\1 {self.qualify_name(schema)}", text)
        return Sql(text)


def _rewrite_as_late_bound(table_macro: re.Match[str]) -> str:
    definition = format_late_bound_macro(table_macro["name"], table_macro["parameters"], table_macro["body"])
    return table_macro["head"] + definition


def format_late_bound_macro(name: str, parameters: str, body: str) -> Sql:
    """Return a table macro's definition after its opening parenthesis, such that DuckDB binds it only when called.

    A parameter in query_table() defers binding. Macros can then be created in any order, which IMPORT DATABASE
    requires, and creating one is almost free.
    """
    cte = f"cf_step_{name}"
    separator = "," if parameters else ""
    return render_sql(
        t"{parameters:sql}\n{separator:sql} {LATE_BINDING_PARAMETER:sql} := {cte}) AS TABLE "
        t"WITH {cte:sql} AS NOT MATERIALIZED (\n{body:sql}\n) SELECT * FROM query_table({LATE_BINDING_PARAMETER:sql});"
    )


@cache
def read_sql_files() -> list[SqlFile]:
    """Return every file in `sql/`, ordered by path. This runs at every start, so it avoids the slower pathlib."""
    files = []
    for directory, _, file_names in sorted(os.walk(get_bundled_directory("sql"))):
        *_, parent_name, directory_name = directory.split(os.sep)  # noqa: PTH206
        for file_name in sorted(name for name in file_names if name.endswith(".sql")):
            with open(f"{directory}/{file_name}", encoding="utf-8") as stream:  # noqa: PTH123
                files.append(SqlFile(directory_name, stream.read(), is_variant=parent_name == "variants"))
    return files


def list_shared_files() -> list[SqlFile]:
    """Return the files that are installed once per database, not once per model."""
    return [file for file in read_sql_files() if not file.is_per_model]


@cache
def compute_sql_fingerprint() -> str:
    return hashlib.sha256("".join(file.text for file in read_sql_files()).encode()).hexdigest()


@cache
def select_model_files(variants: Sequence[str]) -> dict[str, SqlFile]:
    """Return a model's files by object name. The files of each of `variants` override those before them."""
    files = [file for file in read_sql_files() if file.is_per_model and not file.is_variant]
    for variant in variants:
        files += [file for file in read_sql_files() if file.is_variant and file.directory_name == variant]
    return {file.name: file for file in files}


def format_signal_call(name: str, event_kinds: Sequence[str], argument: str) -> Sql:
    """Return the macro call that computes the signal `name`, with the SQL expression `argument`."""
    for bit_index, event_kind in enumerate(event_kinds):
        if name == OWN_EVENT_PREFIX + event_kind:
            return render_sql(t"cf_work.own_event({argument:sql}, {1 << bit_index})")
    return render_sql(t"{name + '_signal':id}({argument:sql})")


@cache
def generate_history_signals_file(names: tuple[str, ...], event_kinds: tuple[str, ...]) -> SqlFile:
    """Generate the macro that unions the signals `names`. SQL cannot call macros by names that are in a table."""
    queries = [
        t"SELECT {name} AS signal, user_key, item_key, time_bucket, relative_weight, session_items, amount "
        t"FROM {format_signal_call(name, event_kinds, 'liked_rows')}"
        for name in names
    ]
    if not queries:
        queries = [t"SELECT '' AS signal, *, 0::DOUBLE AS amount FROM query_table(liked_rows) WHERE FALSE"]
    body = join_sql("\nUNION ALL\n", queries)
    text = render_sql(t"CREATE OR REPLACE MACRO {MODEL_SCHEMA:sql}.history_signals(liked_rows) AS TABLE\n{body};")
    return SqlFile("fitted", text, is_variant=True)
