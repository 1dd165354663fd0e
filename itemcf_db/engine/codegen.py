"""Kernel source generation: the expression printer, and the substitution of template placeholders."""

import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from itemcf_db.engine.expression import OPERATORS, Call, Column, Expression, Number, Sum

BLOCK_PLACEHOLDER = re.compile(r"^( +)\$(\w+)$", re.MULTILINE)
INLINE_PLACEHOLDER = re.compile(r"\$(\w+)")


class ExpressionPrinter(ABC):
    """Prints expressions as Numba source. A subclass defines how its kernel reads columns and sums.

    Numbers are collected in `constants`, which the kernel takes as an argument. The source therefore does not depend
    on parameter values, and other values reuse the compiled kernel.
    """

    operator_sources: ClassVar[Mapping[str, str]] = OPERATORS

    def __init__(self) -> None:
        self.constants: list[float] = []

    def format_expression(self, expression: Expression) -> str:
        match expression:
            case Number(value):
                # Equal numbers are not deduplicated, because that would make the source depend on their values.
                self.constants.append(value)
                return f"constant_{len(self.constants) - 1}"
            case Column():
                return self.format_column(expression)
            case Sum():
                return self.format_sum(expression)
            case Call():
                return self.format_call(expression)

    def format_call(self, call: Call) -> str:
        return self.operator_sources[call.operator].format(*map(self.format_expression, call.operands))

    @abstractmethod
    def format_column(self, column: Column) -> str: ...

    @abstractmethod
    def format_sum(self, total: Sum) -> str: ...


def format_constant_loads(*sources: str) -> str:
    """Return statements that copy each constant that `sources` use from the array `constants` to a local variable."""
    indices = sorted({int(index) for source in sources for index in re.findall(r"\bconstant_(\d+)", source)})
    return "\n".join(f"constant_{index} = constants[{index}]" for index in indices)


def fill_template(path: Path, fragments: Mapping[str, str]) -> str:
    """Replace each `$name` in the file `path` with `fragments[name]`. One that fills a line keeps its indentation."""
    source = path.read_text("utf-8")
    source = BLOCK_PLACEHOLDER.sub(lambda match: textwrap.indent(fragments[match[2]], match[1]), source)
    return INLINE_PLACEHOLDER.sub(lambda match: fragments[match[1]], source)
