"""Prevents CSV injection, in which a spreadsheet evaluates a user's text as a formula."""

from itemcf_db.progress import log

# Both patterns must be valid in Python's `re` and in DuckDB. A signed number is not a formula.
FORMULA_PATTERN = r"\s*[=@]|[\t\r]|\s*[+-][\d.]*[^\d.]"
# Ids often start with +, - or @, so the warning is limited to those that could call a function or a program.
ACTIVE_FORMULA_PATTERN = r"\s*=|\s*[+@-].*[(|!]"
ESCAPE_PREFIX = "'"  # A spreadsheet reads a cell with this prefix as text.


def warn_about_unescaped_ids() -> None:
    log.warning(
        "Some ids look like spreadsheet formulas. They are written unchanged, so that programs can read them back. "
        "To open the file in a spreadsheet, write it with --escape-ids."
    )
