"""A custom measure: one macro, on either engine."""

import json
from types import SimpleNamespace

import pytest

from itemcf_db import ItemCFError
from tests.helpers.events import ENGINES, approx_rows, fetch_neighbors, generate_events
from tests.reference.oracle import Oracle

EVENTS = generate_events(1)
FROM_GROUPED_PAIRS = "FROM co_ratings GROUP BY item_id, neighbor_id, item_users, neighbor_users"
DICE_MACRO = f"""CREATE MACRO mine_similarity(shrink := 0) AS TABLE
SELECT item_id, neighbor_id, count(*) / (item_users / 2 + neighbor_users / 2 + shrink) AS similarity,
    count(*) AS support {FROM_GROUPED_PAIRS};"""


def define_measure(rec, formula, from_clause=FROM_GROUPED_PAIRS):
    select = f"SELECT item_id, neighbor_id, {formula} AS similarity, count(*) AS support {from_clause}"
    rec.sql(f"CREATE OR REPLACE MACRO mine_similarity() AS TABLE {select}", write=True)


@pytest.mark.slow
@pytest.mark.parametrize("from_file", [False, True])
def test_custom_measure_compiles_from_database_or_file(open_recommender, tmp_path, from_file):
    rec = open_recommender(EVENTS)
    path = tmp_path / "dice.sql"
    if from_file:
        path.write_text(f"-- Dice's coefficient.\n{DICE_MACRO}")
    else:
        rec.sql(DICE_MACRO, write=True)
    dice_oracle = Oracle(EVENTS, similarity="tversky", params={"alpha": 0.5, "beta": 0.5, "shrink": 3}, k=4)
    for engine in ENGINES:
        report = rec.build(similarity=path if from_file else "mine", params={"shrink": 3}, k=4, engine=engine)
        assert report.engine == engine
        assert fetch_neighbors(rec) == approx_rows(dice_oracle.neighbors())


@pytest.mark.slow
@pytest.mark.parametrize(
    "formula",
    [
        "avg(least(item_value, neighbor_value) - 2 * sign(user_mean - item_value)) + count(*) FILTER (item_value > 3)",
        "sum(CASE WHEN item_value BETWEEN 2 AND 4 OR NOT user_items > 7 THEN exp(-item_step / 4) ELSE 0.25 END)",
        "sum(ln(item_value - 1)) + sqrt(neighbor_users - 6) + log2(count(*) - 1)",
        "greatest(sum(item_value - 3) / sum(neighbor_value - 3), 0.5) + tanh(ceil(item_users / 3)) ^ 2",
    ],
)
def test_engines_agree_on_custom_formula(open_recommender, formula):
    rec = open_recommender(EVENTS)
    neighbors = {}
    non_finite_counts = {}
    define_measure(rec, formula)
    for engine in ENGINES:
        report = rec.build(similarity="mine", value="rating", k=6, engine=engine)
        assert report.engine == engine
        neighbors[engine] = fetch_neighbors(rec)
        non_finite_counts[engine] = report.not_finite
    assert len(neighbors["sql"]) > 20
    assert neighbors["compiled"] == approx_rows(neighbors["sql"])
    assert non_finite_counts["compiled"] == non_finite_counts["sql"]


@pytest.mark.slow
@pytest.mark.parametrize("condition", ["count(*) * 0.1 <= 0.3", "count(*) * 0.7 * 10 <= 21"])
def test_decimal_arithmetic_keeps_same_pairs_on_both_engines(open_recommender, condition):
    rec = open_recommender(EVENTS)
    define_measure(rec, "count(*) * 0.1", f"{FROM_GROUPED_PAIRS} HAVING {condition}")
    for engine in ENGINES:
        assert rec.build(similarity="mine", engine=engine).engine == engine
        assert max(row[3:] for row in fetch_neighbors(rec)) == (pytest.approx(0.3), 3)


@pytest.mark.parametrize(
    "file_text",
    [
        DICE_MACRO.replace("SELECT", "-- the item's audience\nSELECT").replace(
            "GROUP BY", "-- the user's pairs\nGROUP BY"
        ),
        DICE_MACRO.replace("(shrink", "( -- not AS TABLE yet\nshrink").replace("AS TABLE\n", "AS /* it's é */ TABLE\n"),
        "/* a /* nested */ comment */ " + DICE_MACRO.replace("CREATE", "CREATE/**/").replace("+ shrink", '+ "shrink"'),
        DICE_MACRO.replace(" := 0", ":=-1").replace("GROUP BY", "WHERE $$é's -- shrink$$ = 'é''s -- shrink' GROUP BY"),
    ],
)
def test_comments_and_quotes_in_file_do_not_change_measure(open_recommender, tmp_path, file_text):
    rec = open_recommender(EVENTS)
    path = tmp_path / "dice.sql"
    path.write_text(file_text, "utf-8")
    for _ in range(2):
        rec.build(similarity=path, params={"shrink": 3}, k=4)
    dice_oracle = Oracle(EVENTS, similarity="tversky", params={"alpha": 0.5, "beta": 0.5, "shrink": 3}, k=4)
    assert fetch_neighbors(rec) == approx_rows(dice_oracle.neighbors())


def test_smoothing_constant_adds_to_row_sum_and_rejects_negative(open_recommender):
    rec = open_recommender(EVENTS)
    define_measure(rec, "count(*)")
    rec.sql("COMMENT ON MACRO TABLE mine_similarity IS 'Defaults: normalize=sum, doubt=7.'", write=True)
    rec.build(similarity="mine")
    rows = rec.sql(
        "SELECT similarity, support / (sum(support) OVER (PARTITION BY item_id) + 7) AS expected FROM neighbors"
    )
    assert len(rows) > 10
    assert list(rows.similarity) == pytest.approx(list(rows.expected))
    rec.sql("COMMENT ON MACRO TABLE mine_similarity IS 'Defaults: normalize=sum, doubt=-1.'", write=True)
    with pytest.raises(ItemCFError, match="doubt in the COMMENT of mine_similarity cannot be '-1'"):
        rec.build(similarity="mine")


@pytest.mark.parametrize("measure", ["balanced", "pearson_baseline", "ease"])
def test_unknown_plan_format_falls_back_to_sql(open_recommender, monkeypatch, measure):
    rec = open_recommender(EVENTS, engine="compiled")
    rec.build(similarity=measure, k=4)
    expected = fetch_neighbors(rec)
    patched_json = SimpleNamespace(loads=lambda plan: json.loads(plan.replace('"qname"', '"renamed"')))
    monkeypatch.setattr("itemcf_db.engine.plan_parser.json", patched_json)
    assert rec.build(similarity=measure, k=4).engine == ("compiled" if measure == "ease" else "sql")
    assert fetch_neighbors(rec) == approx_rows(expected)


@pytest.mark.parametrize(("formula", "cause"), [("max(item_value)", "max"), ("count(*) // 2", "//")])
def test_unsupported_formula_falls_back_to_sql_with_warning(open_recommender, caplog, formula, cause):
    rec = open_recommender(EVENTS)
    define_measure(rec, formula)
    report = rec.build(similarity="mine", engine="compiled")
    assert report.engine == "sql"
    assert report.neighbors > 20
    assert "slower sql engine" in caplog.text
    assert cause in caplog.text


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"SELECT item_id, neighbor_id, count(*) AS similarity {FROM_GROUPED_PAIRS}", "no column support"),
        (f"SELECT item_id, neighbor_id, 'high' AS similarity, 1 AS support {FROM_GROUPED_PAIRS}", "must be a number"),
        ("SELECT item_id, neighbor_id, 1 AS similarity, 1 AS support FROM co_ratings", "several rows for the pair"),
    ],
)
def test_contract_violation_error(open_recommender, engine, body, message):
    rec = open_recommender(EVENTS)
    rec.sql(f"CREATE MACRO mine_similarity() AS TABLE {body}", write=True)
    with pytest.raises(ItemCFError, match=message):
        rec.build(similarity="mine", engine=engine)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_non_finite_similarities_are_counted_or_rejected_with_strict(open_recommender, engine):
    rec = open_recommender(EVENTS, engine=engine)
    define_measure(rec, "1 / (count(*) - 1)")
    single_user_pairs = [pair for pair, (_, support) in Oracle(EVENTS).pairs.items() if support == 1]
    assert rec.build(similarity="mine").not_finite == len(single_user_pairs)
    with pytest.raises(ItemCFError, match=f"not finite for {len(single_user_pairs)} pairs") as error_info:
        rec.build(similarity="mine", strict=True)
    assert any(f"'{item}' and '{neighbor}'" in str(error_info.value) for item, neighbor in single_user_pairs)


def test_similarity_power_overflow_error_names_remedy(open_recommender):
    rec = open_recommender(EVENTS)
    define_measure(rec, "1e6 * count(*)")
    with pytest.raises(ItemCFError, match=r"similarity_power.*set normalize to max"):
        rec.build(similarity="mine", similarity_power=8)
    rec.build(similarity="mine", similarity_power=8, normalize="max")
    assert rec.similar(0)["similarity"].max() == 1
