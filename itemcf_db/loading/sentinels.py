"""The sentinel characters of normalized text, which `sources/tolerant_parser.py` and `sources/excel.py` produce.

They are Unicode noncharacters, which are reserved for internal use, so no input contains them.
"""

CELL_SEPARATOR = "\ufdd0"
QUOTED_LINE_BREAK = "\ufdd1"  # A line break inside a cell.
STRAY_QUOTE = "\ufdd2"  # A quote that does not enclose a cell.
