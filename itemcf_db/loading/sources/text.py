"""Detects the encoding of a text file, decodes it, and exposes its lines as a relation."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

lazy import chardet

from itemcf_db.database.quoting import Sql
from itemcf_db.errors import InputError, LimitError, StorageError
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.source import MAX_LINE_LENGTH, SqlFragment
from itemcf_db.loading.sources.csv_scan import build_csv_scan
from itemcf_db.messages import Option

SAMPLE_BYTES = 200_000
BLOCK_BYTES = 1 << 18
# From a word with a non-ASCII byte to the next digit or punctuation mark. Multibyte encodings use ASCII bytes from
# "@" upwards inside a character, and GB18030 also uses digits.
_WORD = rb"(?:[\x81-\xfe]\d[\x81-\xfe]\d|[@-\xff])++"
NON_ASCII_PHRASE = re.compile(rb"(?<![@-\xff])(?=[@-\x7f]*+[\x80-\xff])%b(?: %b)*+" % (_WORD, _WORD))

# This error handler decodes invalid bytes as NUL, which makes their row a bad row.
_REPLACE_WITH_NUL = "itemcf_nul"
codecs.register_error(_REPLACE_WITH_NUL, lambda error: ("\0", getattr(error, "end", 0)))


@dataclass(frozen=True)
class TextFile:
    name: str
    path: Path
    encoding: str
    description: str  # The encoding, for the report.
    sample_value: str  # One decoded non-ASCII value, for the report. Empty if the file has none.

    def open(self, errors: str = _REPLACE_WITH_NUL) -> TextIO:
        return self.path.open(encoding=self.encoding, errors=errors)

    def read_blocks(self) -> Iterator[str]:
        """Yield blocks of whole lines, each of which ends in a line feed."""
        line_count = 0
        with self.open() as file:
            while block := file.read(MAX_LINE_LENGTH) + file.readline(MAX_LINE_LENGTH + 1):
                block = block.removesuffix("\n")
                line_count += block.count("\n") + 1
                last_line_length = len(block) - block.rfind("\n") - 1
                if last_line_length > MAX_LINE_LENGTH:
                    raise LimitError(
                        t"{self.name}, line {line_count}: over the limit of {MAX_LINE_LENGTH:,} characters per line. "
                        t"Save one row per line."
                    )
                yield block.replace("\ufeff", "") + "\n"  # Concatenated files have byte order marks in the middle.

    def convert_to_utf8(self, context: LoadContext) -> Path:
        """Return the file's path, or that of a UTF-8 copy. Raise UnicodeError if the copy meets an invalid byte."""
        if self.encoding in ("utf-8", "utf-8-sig"):
            return self.path
        with self.open("strict") as file:
            return _write_temporary_file(context, iter(lambda: file.read(MAX_LINE_LENGTH), ""))


def open_text_file(name: str, path: Path, requested_encoding: str | None) -> TextFile:
    sample = _sample_non_ascii_lines(path)
    encoding = requested_encoding or (_detect_encoding(sample) if sample else "utf-8")
    if encoding is None:
        raise InputError(t"{name} is not text, Parquet or a workbook. If it is text, pass its {Option('encoding')}.")
    encoding = codecs.lookup(encoding).name
    description = f"{encoding} text"
    if not requested_encoding and not encoding.startswith("utf"):
        description += " (detected: if characters look wrong, pass --encoding)"
    values = re.split(r'[,;|\t"\r\n]|::', sample.decode(encoding, "replace").replace("\ufeff", ""))
    sample_value = next((value.strip(" ") for value in values if not value.isascii()), "")
    return TextFile(name, path, encoding, description, _shorten_value(sample_value))


def build_line_scan(context: LoadContext, blocks: Iterable[str]) -> SqlFragment:
    """Return a FROM clause with one row for each line of `blocks`, including blank lines, in the column `_text`."""
    return build_csv_scan(
        _write_temporary_file(context, blocks),
        [Sql("_text")],
        delim="\U0010ffff",  # A noncharacter, so that no line is split.
        quote="",
        escape="",
        new_line="\\n",
        max_line_size=8 * MAX_LINE_LENGTH,
        buffer_size=1 << 24,
    )


def count_lines(path: Path) -> int:
    line_count = 0
    block = b""
    with path.open("rb") as file:
        for block in iter(lambda: file.read(BLOCK_BYTES), b""):
            line_count += block.count(b"\n")
    return line_count if block.endswith(b"\n") else line_count + 1


def _sample_non_ascii_lines(path: Path) -> bytes:
    """About SAMPLE_BYTES of the lines that are not ASCII; or the first block, if it has NUL bytes as UTF-16 does."""
    sample = bytearray()
    with path.open("rb") as file:
        first_block = file.read(SAMPLE_BYTES)
        if b"\0" in first_block:
            return first_block
        file.seek(0)
        while len(sample) < SAMPLE_BYTES and (block := file.read(BLOCK_BYTES)):
            if block.isascii():
                continue
            # End the block at a byte below "0", which is never part of a multibyte character.
            lookahead = file.read(BLOCK_BYTES)
            word_end = re.split(rb"[\0-/]", lookahead, maxsplit=1)[0]
            block += word_end
            file.seek(len(word_end) - len(lookahead), os.SEEK_CUR)
            sample += b"".join(line.replace(b"\0", b"") + b"\n" for line in block.splitlines() if not line.isascii())
    return bytes(sample)


def _detect_encoding(sample: bytes) -> str | None:
    """None for binary data. chardet's models are of prose, so it gets each phrase once, without ids and numbers."""
    if b"\0" not in sample:
        sample = b"".join(phrase + b"\n" for phrase in dict.fromkeys(NON_ASCII_PHRASE.findall(sample)))
    era = chardet.EncodingEra.MODERN_WEB
    return chardet.detect(sample, encoding_era=era, prefer_superset=True, no_match_encoding="cp1252")["encoding"]


def _shorten_value(value: str) -> str:
    """At most 60 characters, including the first non-ASCII one."""
    first_non_ascii = next((index for index, character in enumerate(value) if not character.isascii()), 0)
    return value[max(first_non_ascii - 40, 0) :][:60]


def _write_temporary_file(context: LoadContext, blocks: Iterable[str]) -> Path:
    try:
        path = context.create_temporary_path()
        with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
            file.writelines(blocks)
    except OSError as error:
        raise StorageError(t"Cannot copy the input: {error.strerror}. Free some space, or set TMPDIR.") from error
    return path
