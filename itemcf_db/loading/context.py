"""The state that the steps of one load share."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal
from uuid import uuid4

from itemcf_db.database.executor import Database
from itemcf_db.filesystem.temporary import create_temporary_directory
from itemcf_db.options.loading import LoadOptions

type Kind = Literal["ratings", "clicks", "items", "impressions", "pairs", "users"]

EVENT_KINDS = ("ratings", "clicks")


@dataclass(frozen=True)
class LoadContext:
    """One call of `load_sources` or `stage_sources`.

    `cleanup` holds the resources that must last until the call ends, and `notes` collects lines for the report.
    """

    db: Database
    kind: Kind
    options: LoadOptions
    cleanup: ExitStack = field(default_factory=ExitStack)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def _temporary_directory(self) -> Path:
        return self.cleanup.enter_context(create_temporary_directory())

    def create_temporary_path(self) -> Path:
        """Return an unused path in a directory that is removed when the call ends."""
        return self._temporary_directory / uuid4().hex
