"""Denies file access to the SQL that is stored in a database, such as views, macros and triggers.

DuckDB's `enable_external_access` applies to every connection and cannot be re-enabled. Instead, each itemcf-db
connection gets temporary macros that shadow the functions that access files. Only a qualified name, such as
`system.main.read_csv`, bypasses them. Calls in a submitted statement are rewritten to the qualified name, and that
name is rejected in stored and in generated SQL.

`query` is shadowed by a macro that validates its argument. A macro cannot be expanded inside itself, so calls of
`query` cannot be nested.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import duckdb

from itemcf_db.database.quoting import Sql, Statement, join_sql, render_sql
from itemcf_db.messages import Command, Option

# DuckDB rewrites `FROM 'a.csv'` to one of these. Their macros allow the files that the running statement names.
REPLACEMENT_SCAN_FUNCTIONS = ("read_csv_auto", "read_json_auto", "parquet_scan", "read_duckdb")
DENIED_TABLE_FUNCTIONS = """
    glob sniff_csv read_text read_blob read_csv read_json read_json_objects read_json_objects_auto read_ndjson
    read_ndjson_auto read_ndjson_objects read_parquet read_single_csv_file read_single_json_file
    read_single_parquet_file parquet_bloom_probe parquet_file_metadata parquet_full_metadata parquet_kv_metadata
    parquet_metadata parquet_page_index parquet_schema enable_logging enable_profiling truncate_duckdb_logs
    duckdb_secrets which_secret json_execute_serialized_sql add_grammar_extension create_external_resource
    destroy_external_resource register_external_resource register_external_resource_type
    read_xlsx read_avro sqlite_scan sqlite_attach postgres_scan postgres_scan_pushdown postgres_attach iceberg_scan
    delta_scan
""".split()  # noqa: SIM905
DENIED_SCALAR_FUNCTION = "json_serialize_plan"  # It binds the SQL in its argument, and binding opens files.
FILE_FUNCTIONS = frozenset((*REPLACEMENT_SCAN_FUNCTIONS, *DENIED_TABLE_FUNCTIONS, DENIED_SCALAR_FUNCTION))
QUALIFIED_CALL_PATTERN = rf'(?i)\bsystem"?\.("?main"?\.)?"?(query|{"|".join(sorted(FILE_FUNCTIONS))})\b'

DENIAL_MARKER = "cf_no_files"  # `translate_error` replaces a DuckDB error that contains it with DENIAL_MESSAGE.
DENIAL_MESSAGE = (
    t"A view or macro in the database accesses another file, which stored SQL may not do. "
    t"Name the file directly in the statement that you pass to {Command('sql')} or {Option('query')}."
)


def _generate_shadow_macros() -> Iterator[Statement]:
    """Yield the definitions of the shadowing macros, without their CREATE clause.

    A stored macro can replace any built-in function, so these call every function by its qualified name. They
    validate an argument inside a lambda, which ensures that the validated value is the one that is used.
    """
    deny = t"system.main.error({DENIAL_MARKER})"
    parameter = Sql(DENIAL_MARKER)  # DuckDB quotes the signature if a call does not match it, and so the marker too.
    for name in DENIED_TABLE_FUNCTIONS:
        yield t"{name:id}({parameter} BLOB[]) AS TABLE SELECT {deny}"
    yield t"{DENIED_SCALAR_FUNCTION:id}({parameter} BLOB[]) AS {deny}"
    yield t"""cf_require_allowed_file(cf_path) AS system.main.list_extract(system.main.list_transform(
        system.main.list_value(cf_path),
        lambda {parameter}: CASE WHEN system.main.list_contains(system.main.getvariable('cf_files'), {parameter})
        THEN {parameter} ELSE {deny} END), 1)"""
    for name in REPLACEMENT_SCAN_FUNCTIONS:
        allowed_file = t"temp.main.cf_require_allowed_file({parameter})"
        yield t"{name:id}({parameter}) AS TABLE FROM system.main.{name:id}({allowed_file})"
    yield t"""query(cf_text) AS TABLE FROM system.main.query(system.main.list_extract(system.main.list_transform(
        system.main.list_value(cf_text), lambda cf_sql: CASE WHEN system.main.regexp_matches(
            system.main.json_deserialize_sql(system.main.json_serialize_sql(cf_sql)), {QUALIFIED_CALL_PATTERN}
        ) THEN {deny} ELSE cf_sql END), 1))"""


_CREATE_SHADOW_MACROS = join_sql("", (t"CREATE TEMP MACRO {macro:sql};" for macro in _generate_shadow_macros()))
SHADOW_FILE_FUNCTIONS = render_sql(t"SET VARIABLE cf_files = NULL::VARCHAR[]; BEGIN; {_CREATE_SHADOW_MACROS} COMMIT;")

_IS_STORED = Sql("database_name NOT IN ('system', 'temp')")
STORED_DEFINITIONS_QUERY = render_sql(t"""
    SELECT function_name, macro_definition FROM system.main.duckdb_functions() WHERE {_IS_STORED}
    UNION ALL SELECT view_name, sql FROM system.main.duckdb_views() WHERE {_IS_STORED}
    UNION ALL SELECT table_name, sql FROM system.main.duckdb_tables() WHERE {_IS_STORED}
    UNION ALL SELECT index_name, sql FROM system.main.duckdb_indexes() WHERE {_IS_STORED}
    UNION ALL SELECT trigger_name, sql FROM system.main.duckdb_triggers() WHERE {_IS_STORED}
""")

_FILE_EXTENSION = r"\.(?:csv|tsv|n?d?jsonl?|parquet|d?db|duckdb)\b"
_NON_READER_FUNCTIONS = "|".join(name for name in FILE_FUNCTIONS if not name.startswith("read_"))
_POSSIBLE_FILE_ACCESS = re.compile(rf"{_FILE_EXTENSION}|read_|parquet_|{_NON_READER_FUNCTIONS}")
_TOKEN = re.compile(rb"""'(?:[^']|'')*'|"(?:[^"]|"")*"|[\w\x80-\xff]+|.""", re.DOTALL)
_STORED_DEFINITION = re.compile(r"create (or replace )?(recursive )?(view|macro|function|trigger)\b")
_TABLE_LIST_START_KEYWORDS = frozenset(("from", "join", "describe", "summarize", "table", "pivot", "unpivot"))
_TABLE_LIST_END_KEYWORDS = frozenset(("select", "where", "group", "order", "set", "values"))


class FileAccess(NamedTuple):
    sql: str  # The statements, with a qualified name in each call of a file function.
    files: list[str]  # The files that the statements name as tables.


class _Token(NamedTuple):
    offset: int  # In bytes of UTF-8.
    text: str


def has_qualified_call(definition: str) -> bool:
    """Whether the `definition` of a stored object bypasses the sandbox by calling a file function's qualified name."""
    return "system" in definition.lower() and bool(re.search(QUALIFIED_CALL_PATTERN, definition))


def resolve_file_access(sql: str) -> FileAccess:
    """Qualify the calls of file functions in `sql`, and list the files that it names as tables."""
    if not _POSSIBLE_FILE_ACCESS.search(sql.lower()):
        return FileAccess(sql, [])
    call_offsets: list[int] = []
    files: list[str] = []
    for tokens in _tokenize_statements(sql):
        words = [token.text.lower() for token in tokens]
        call_indices = [index for index in range(len(words)) if _is_file_function_call(words, index)]
        # A stored definition keeps its unqualified calls, so that they stay sandboxed.
        if call_indices and not _STORED_DEFINITION.search(" ".join(words)):
            call_offsets += [tokens[index].offset for index in call_indices]
        table_names = [_parse_table_name(tokens, index) for index in _find_table_references(words)]
        files += [name for name in table_names if re.search(_FILE_EXTENSION, name.lower())]
    encoded = sql.encode()
    segments = (encoded[start:end] for start, end in pairwise([0, *call_offsets, len(encoded)]))
    return FileAccess(b" system.main.".join(segments).decode(), files)


def _get_word(words: list[str], index: int) -> str:
    return words[index] if 0 <= index < len(words) else ""


def _is_file_function_call(words: list[str], index: int) -> bool:
    """Whether the word at `index` starts an unqualified call of a file function."""
    return (
        words[index].strip('"') in FILE_FUNCTIONS
        and _get_word(words, index + 1) == "("
        and _get_word(words, index - 1) not in (".", "pragma")
    )


def _find_table_references(words: list[str]) -> Iterator[int]:
    """Yield the index of each word that starts a table reference."""
    is_in_table_list = [False]  # A stack, with one entry per nesting level of parentheses.
    for index, word in enumerate(words):
        previous_word = _get_word(words, index - 1)
        if previous_word in _TABLE_LIST_START_KEYWORDS or (previous_word == "," and is_in_table_list[-1]):
            yield index
        if word == "(":
            is_in_table_list.append(False)
        elif word == ")":
            is_in_table_list = is_in_table_list[:-1] or [False]
        elif word in _TABLE_LIST_START_KEYWORDS:
            is_in_table_list[-1] = True
        elif word in _TABLE_LIST_END_KEYWORDS:
            is_in_table_list[-1] = False


def _parse_table_name(tokens: list[_Token], index: int) -> str:
    """Return the name that starts at `index`. Without quotes, a file name such as a.csv consists of three tokens."""
    texts = [token.text for token in tokens[index : index + 3]]
    if _get_word(texts, 1) != ".":
        return _remove_quotes(texts[0])
    return "".join(map(_remove_quotes, texts))


def _remove_quotes(text: str) -> str:
    quote = text[0]
    return text[1:-1].replace(quote * 2, quote) if quote in "'\"" else text


def _tokenize_statements(sql: str) -> Iterator[list[_Token]]:
    """Yield the tokens of each statement in `sql`, without comments."""
    encoded = sql.encode()
    tokens: list[_Token] = []
    for offset, _ in duckdb.tokenize(sql):
        if encoded.startswith((b"--", b"/*"), offset):
            continue
        match = _TOKEN.match(encoded, offset)
        if match and match[0] != b";":
            tokens.append(_Token(offset, match[0].decode()))
        else:
            yield tokens
            tokens = []
    yield tokens
