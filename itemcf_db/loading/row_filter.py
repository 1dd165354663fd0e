"""The option `where`: a SQL condition on the source's columns, under their own names and with inferred types."""

import re

import duckdb

from itemcf_db.database.executor import translate_error
from itemcf_db.database.quoting import join_sql
from itemcf_db.errors import OptionError, QueryError
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.inference.column_types import infer_column_type
from itemcf_db.loading.inference.value_parsers import ColumnParser, cast_to_text
from itemcf_db.loading.source import Source, SqlFragment
from itemcf_db.messages import Option


def add_filter_column(
    context: LoadContext, source: Source, condition: str, roles: dict[str, int], parsers: dict[str, ColumnParser]
) -> SqlFragment:
    """Return the source's relation with `_passes_filter`, and `_row_number` to restore the order after a subquery."""
    _validate_syntax(condition)
    # A file without a header can be filtered by role, as in `rating >= 4`.
    role_values = {f"{role}_id" if role in ("user", "item") else role: parser.value for role, parser in parsers.items()}
    indices = _find_referenced_columns(source, condition)
    typed_values = {name: _build_typed_value(context, source, index, roles, parsers) for name, index in indices.items()}
    # `InvoiceNo LIKE 'C%'` needs text, even in an export whose invoice numbers are all integers.
    text_values = {name: cast_to_text(source, index) for name, index in indices.items()}
    bind_errors = []
    for column_values in (typed_values, text_values):
        relation = _build_relation(source, condition, role_values | column_values)
        try:
            context.db.execute(t"DESCRIBE FROM {relation}")
        except QueryError as error:
            bind_errors.append(str(error).splitlines()[0])
        else:
            return relation
    raise OptionError(
        t"{Option('where')} is not valid for {source.name}: {bind_errors[0]} "
        t"Its columns are {', '.join(source.labels)}."
    )


def _validate_syntax(condition: str) -> None:
    try:
        duckdb.SQLExpression(condition)
    except duckdb.Error as error:
        raise OptionError(t"{Option('where')} must be one SQL condition: {translate_error(error)}") from error


def _find_referenced_columns(source: Source, condition: str) -> dict[str, int]:
    """Return the index of each column that `condition` mentions, by lowercase label."""
    indices: dict[str, int] = {}
    for index, label in enumerate(source.labels):
        name = label.lower()
        identifier = name.replace('"', '""')
        if re.search(rf"(?<!\w){re.escape(identifier)}(?!\w)", condition.lower()):
            indices.setdefault(name, index)
    return indices


def _build_typed_value(
    context: LoadContext, source: Source, index: int, roles: dict[str, int], parsers: dict[str, ColumnParser]
) -> SqlFragment:
    for role in ("weight", "rating"):
        if roles.get(role) == index:
            return parsers[role].value
    column = infer_column_type(context, source, index)
    if roles.get("time") == index and column.sql_type == "VARCHAR":
        return parsers["time"].value
    return column.value


def _build_relation(source: Source, condition: str, values: dict[str, SqlFragment]) -> SqlFragment:
    named_values = join_sql(", ", (t"{value} AS {name:id}" for name, value in values.items()))
    numbered_rows = t"SELECT *, row_number() OVER () AS _row_number, {named_values} FROM {source.relation}"
    # The line break ends a trailing SQL comment in `condition`.
    return t"(SELECT *, coalesce(({condition:sql}\n)::BOOLEAN, false) AS _passes_filter FROM ({numbered_rows}))"
