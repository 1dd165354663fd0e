"""The options that only the command line has."""

from dataclasses import dataclass

from itemcf_db.options.base import OptionGroup, option
from itemcf_db.options.parsers import make_choice_parser, parse_bool, parse_text


@dataclass(frozen=True, kw_only=True)
class CommonOptions(OptionGroup):
    db: str = option("itemcf.duckdb", parse_text, "The database file.", envvar="ITEMCF_DB", metavar="PATH")
    model: str = option("default", parse_text, "The model to use.", metavar="NAME")
    log_file: str | None = option(None, parse_text, "Append a log with every statement here.", metavar="PATH")
    verbose: bool = option(False, parse_bool, "Also show timings and samples.")
    quiet: bool = option(False, parse_bool, "Show only warnings and errors.")
    bell: bool = option(False, parse_bool, "Ring the terminal's bell at the end.")


@dataclass(frozen=True, kw_only=True)
class OutputOptions(OptionGroup):
    format: str = option("table", make_choice_parser("table", "csv", "json"), "The output format.")
    escape_ids: bool = option(
        False, parse_bool, "In CSV, escape ids that look like spreadsheet formulas. Titles always are."
    )
