"""Python values as SQL text.

Macros that choose their plan from an argument need constants, which bound parameters are not. So statements are
template strings, and `render_sql` quotes every interpolated value:

    t"SELECT {column:id} FROM {model.schema}.item_keys WHERE item_id = {item_id}"

| interpolation                | result                                                                   |
|------------------------------|--------------------------------------------------------------------------|
| a `Sql` or a nested template | inserted as SQL                                                          |
| any other value              | a literal                                                                |
| `{name:id}`                  | a quoted identifier                                                      |
| `{table:literal}`            | a literal even for a `Sql`, as a macro that takes a table's name needs it |
| `{text:sql}`                 | a `str` inserted as SQL. Never use it for a value from a file or request |
"""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from numbers import Integral
from os import PathLike
from string.templatelib import Interpolation, Template


class Sql(str):
    """Text that is valid SQL already. String operations return a plain `str`, which a template quotes."""


type Statement = Template | str


def render_sql(statement: Statement) -> Sql:
    """Return the SQL of a template. A `str` is returned unchanged."""
    if isinstance(statement, str):
        return Sql(statement)
    return Sql("".join(part if isinstance(part, str) else _render_interpolation(part) for part in statement))


def _render_interpolation(interpolation: Interpolation[object]) -> str:
    value = interpolation.value
    match interpolation.format_spec:
        case "" if isinstance(value, Sql | Template):
            return render_sql(value)
        case "" | "literal":
            return quote_literal(value)
        case "id" if isinstance(value, str):
            return quote_identifier(value)
        case "sql" if isinstance(value, str | Template):
            return render_sql(value)
    raise TypeError(f"cannot render {type(value).__name__} with the format {interpolation.format_spec!r}")


def join_sql(separator: str, fragments: Iterable[Statement]) -> Sql:
    """Join SQL fragments, such as the expressions of a SELECT list."""
    return Sql(separator.join(map(render_sql, fragments)))


def quote_literal(value: object) -> Sql:
    """Return a SQL constant that equals `value` exactly."""
    match value:
        case None:
            text = "NULL"
        case bool():
            text = str(value).lower()
        case int() | Integral():
            text = str(value)
        case float():
            text = f"'{float(value)!r}'::DOUBLE"
        case str() | PathLike():
            # DuckDB's parser treats a NUL character as the end of the statement.
            text = "'" + str(value).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
        case datetime():
            text = f"TIMESTAMP '{value.isoformat(' ')}'"
        case timedelta():
            text = f"to_microseconds({value // timedelta(microseconds=1)})"
        case Mapping():
            text = f"map({quote_literal(list(value))}, {quote_literal(list(value.values()))})"
        case list() | tuple():
            text = "[" + ", ".join(map(quote_literal, value)) + "]"
        case _:
            raise TypeError(f"no SQL literal for {type(value).__name__}")
    return Sql(text)


def quote_identifier(name: str) -> Sql:
    """Return the quoted `name` of a column, table or macro."""
    return Sql('"' + name.replace('"', '""') + '"')


def format_named_arguments(arguments: Mapping[str, object]) -> Sql:
    """Return `arguments` in the form `a := 1, b := 2`, for a macro call."""
    return join_sql(", ", (t"{name:id} := {value:literal}" for name, value in arguments.items()))
