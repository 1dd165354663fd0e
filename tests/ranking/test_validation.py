"""A request that the model cannot serve raises an error that each interface spells in its own syntax."""

import pytest

from itemcf_db import OptionError, QueryError
from itemcf_db.errors import ErrorCode
from itemcf_db.messages import CLI_STYLE
from tests.helpers.events import parse_ratings

RATINGS = parse_ratings("u1,A,5 u1,B,4 u2,A,4")


@pytest.mark.parametrize(
    ("build_options", "method", "arguments", "macro_call", "python_spelling", "cli_spelling"),
    [
        (
            {"similarity": "msd", "neighborhood": "rated"},
            "recommend",
            {"user": "u1"},
            "recommend('u1')",
            'neighborhood="rated"',
            "--neighborhood rated",
        ),
        ({"by": "user"}, "similar", {"item": "A"}, "similar_items('A')", 'build(by="item")', "build --by item"),
        ({}, "similar", {"user": "u1"}, "similar_users('u1')", 'build(by="user")', "build --by user"),
        (
            {},
            "recommend",
            {"user": "u1", "new": 1},
            "recommend('u1', new := 1)",
            "text_neighbors=True",
            "--text-neighbors",
        ),
    ],
)
def test_unmet_requirement_error_in_each_interface(
    open_recommender, build_options, method, arguments, macro_call, python_spelling, cli_spelling
):
    recommender = open_recommender(RATINGS)
    recommender.build(**{"similarity": "cosine"} | build_options)
    with pytest.raises(OptionError) as python_error:
        getattr(recommender, method)(**arguments)
    assert python_spelling in str(python_error.value)
    assert "--" not in str(python_error.value)
    assert cli_spelling in python_error.value.render(CLI_STYLE)
    with pytest.raises(QueryError) as sql_error:
        recommender.sql(f"FROM {macro_call}")
    assert str(sql_error.value) == python_error.value.render(CLI_STYLE)


@pytest.mark.parametrize(("option", "value"), [("where", "brnd = 1"), ("boost", {"brnd = 1": 2})])
def test_invalid_rule_sql_error_has_code_and_option(open_recommender, option, value):
    recommender = open_recommender(RATINGS)
    recommender.build(similarity="cosine")
    with pytest.raises(OptionError, match="brnd") as error:
        recommender.recommend("u1", **{option: value})
    assert error.value.code == ErrorCode.INVALID_RULE_SQL
    assert error.value.options == (option,)


def test_missing_user_and_item_error_names_both_options(open_recommender):
    with pytest.raises(OptionError) as error:
        open_recommender(RATINGS).similar()
    assert error.value.options == ("item", "user")
    assert "--item ID" in error.value.render(CLI_STYLE)
