"""DuckDB's errors are classified by cause, and memory errors refer to options as data."""

from contextlib import closing

import pytest

from itemcf_db import ItemCFError, LimitError, QueryError, Recommender
from itemcf_db.database.connect import connect, open_second_connection
from itemcf_db.database.limits import require_memory
from itemcf_db.errors import ErrorCode
from itemcf_db.messages import CLI_STYLE, Message, Option


@pytest.mark.parametrize(("read_only", "begin"), [(True, "BEGIN"), (False, "BEGIN TRANSACTION READ ONLY")])
def test_write_without_permission_has_read_only_code(small, read_only, begin):
    with closing(connect(small, read_only)) as db, pytest.raises(ItemCFError) as raised:
        db.execute(f"{begin}; DELETE FROM clicks")
    assert raised.value.code is ErrorCode.READ_ONLY


def test_blocked_checkpoint_has_open_transaction_code(small):
    with closing(connect(small)) as db, closing(open_second_connection(db)) as second_db:
        second_db.execute("BEGIN; FROM clicks")
        db.execute("COMMENT ON TABLE clicks IS NULL")
        with pytest.raises(ItemCFError) as raised:
            db.execute("CHECKPOINT")
    assert raised.value.code is ErrorCode.OPEN_TRANSACTION


def test_value_containing_read_only_is_not_reported_as_write(small):
    with Recommender(small) as recommender, pytest.raises(QueryError, match="Could not convert"):
        recommender.sql("SELECT 'read-only'::INTEGER")


@pytest.mark.parametrize(
    ("job", "remedy"),
    [
        ("--k 5", ", or lower --k"),
        (t"{Option('k', 5)}", t", or lower {Option('k')}"),
        (Message(t"{Option('k', 5)}"), Message(t", or lower {Option('k')}")),
    ],
    ids=["str", "template", "message"],
)
def test_require_memory_accepts_any_message_source(job, remedy):
    with closing(connect(None)) as db, pytest.raises(LimitError) as raised:
        require_memory(db, 1e15, job, remedy)
    message = raised.value.render(CLI_STYLE)
    assert message.startswith("--k 5 needs about")
    assert message.endswith("Raise --memory-limit, or lower --k.")
