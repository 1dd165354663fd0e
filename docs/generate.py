"""Writes the CLI and SQL references from the code: python docs/generate.py"""

import inspect
from pathlib import Path

import typer

from itemcf_db import Recommender
from itemcf_db.catalog.sql_files import read_sql_files
from itemcf_db.cli.app import create_app

REFERENCE_DIRECTORY = Path(__file__).with_name("reference")
SECTION_BY_DIRECTORY = frozendict({"3_similarity": "Measures", "signals": "Signals"})


def _format_cell(text: object) -> str:
    return " ".join(str(text).split()).replace("|", "\\|")


def _format_parameter_name(parameter) -> str:
    if parameter.param_type_name != "option":
        return parameter.metavar or parameter.name.upper()
    flags = " / ".join(parameter.opts[:1] + parameter.secondary_opts)
    return flags if parameter.is_flag else f"{flags} {parameter.metavar or 'VALUE'}"


def _format_parameter_table(parameters: list) -> list[str]:
    lines = ["| option | meaning |", "|---|---|"]
    for parameter in parameters:
        description = f"{parameter.help} Default: {parameter.default}." if parameter.default else parameter.help
        lines.append(f"| `{_format_cell(_format_parameter_name(parameter))}` | {_format_cell(description)} |")
    return [*lines, ""]


def generate_cli_reference() -> str:
    lines = [
        "# CLI reference",
        "",
        "`make docs` generates this page. Results go to stdout. Notes, progress and errors go to stderr.",
        "Model options change a model's stored settings. With `--similarity`, the others start from their defaults.",
        "",
    ]
    parameters_by_panel: dict[str, dict] = {}
    for name, command in typer.main.get_command(create_app()).commands.items():
        lines += [f"## {name}", "", inspect.cleandoc(command.help), ""]
        if command_parameters := [parameter for parameter in command.params if not parameter.rich_help_panel]:
            lines += _format_parameter_table(command_parameters)
        panel_links = {}
        for parameter in command.params:
            if panel := parameter.rich_help_panel:
                parameters_by_panel.setdefault(panel, {}).setdefault(parameter.name, parameter)
                panel_links[panel] = f"[{panel.lower()}](#{panel.lower().replace(' ', '-')})"
        lines += [f"It takes {', '.join(panel_links.values())}.", ""]
    for panel, parameters in parameters_by_panel.items():
        lines += [f"## {panel}", "", *_format_parameter_table(list(parameters.values()))]
    return "\n".join([*lines, "A command leaves out the few options that cannot apply to it; see its `--help`.", ""])


def generate_sql_reference() -> str:
    rows_by_section: dict[str, list[str]] = {"Tables": [], "Views": [], "Macros": [], "Measures": [], "Signals": []}
    public_files = [file for file in read_sql_files() if file.is_public and not file.is_variant]
    with Recommender() as recommender:
        for file in sorted(public_files, key=lambda file: file.name):
            if file.kind.startswith("MACRO"):
                section = SECTION_BY_DIRECTORY.get(file.directory_name, "Macros")
                signature = file.signature
            else:
                section = f"{file.kind.title()}s"
                signature = ", ".join(recommender.sql(f"DESCRIBE {file.name}")["column_name"])
            signature_cell = f"`{_format_cell(signature)}`" if signature else ""
            rows_by_section[section].append(f"| `{file.name}` | {signature_cell} | {_format_cell(file.comment)} |")
    lines = [
        "# SQL reference",
        "",
        "`make docs` generates this page from the comments that the database holds too.",
        "",
    ]
    for section, rows in rows_by_section.items():
        signature_header = "columns" if section in ("Tables", "Views") else "parameters"
        lines += [f"## {section}", "", f"| name | {signature_header} | description |", "|---|---|---|", *rows, ""]
    return "\n".join(lines)


PAGES = frozendict({"cli.md": generate_cli_reference, "sql.md": generate_sql_reference})

if __name__ == "__main__":
    for page_name, generate_page in PAGES.items():
        (REFERENCE_DIRECTORY / page_name).write_text(generate_page(), "utf-8")
