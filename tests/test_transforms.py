from chispa import assert_df_equality

from lakestow.changes.latest import distinct_changes, latest, with_keys_of
from lakestow.changes.record import Schema
from lakestow.changes.resolve import Horizon, outcomes
from lakestow.sql import literal

SCHEMA = Schema({"id": "int", "a": "string", "b": "string"}, ["id"])


def changes(spark, *rows):
    """Each row is an operation, a position whose tie begins with its file, id, a and b. A `?` is absent."""

    def spelled(op, position, key, a=None, b=None):
        absent = [f"'{name}'" for name, value in (("a", a), ("b", b)) if value == "?"]
        values = [op, position, position.partition(" ")[2][:1], key, *(None if v == "?" else v for v in (a, b))]
        return f"({', '.join(map(literal, values))}, {'array(' + ', '.join(absent) + ')' if absent else 'NULL'})"

    return spark.sql(
        "SELECT 1 stow_batch, stow_op, stow_position, stow_file, int(id) id, string(a) a, string(b) b, "
        "CAST(NULL AS timestamp) stow_changed_at, CAST(NULL AS timestamp) stow_written_at, "
        f"CAST(stow_absent AS array<string>) stow_absent FROM VALUES {', '.join(spelled(*row) for row in rows)} "
        "t(stow_op, stow_position, stow_file, id, a, b, stow_absent)"
    )


def assert_same(actual, expected):
    columns = ["stow_op", "stow_position", "id", "a", "b"]
    assert_df_equality(actual.select(columns), expected.select(columns), ignore_row_order=True, ignore_nullable=True)


def test_latest_keeps_each_keys_last_change_and_null_is_a_key(spark):
    rows = [("U", "12 f1", 1, "new"), ("U", "11 f2", 1, "old"), ("I", "13 f3", None, "x"), ("D", "13 f4", None)]
    assert_same(latest(changes(spark, *rows), SCHEMA), changes(spark, rows[0], rows[3]))


def test_a_redelivery_is_the_same_change_but_a_twin_in_one_file_is_not(spark):
    rows = [("I", "11 f1", 1, "x"), ("I", "11 f2", 1, "x"), ("I", "11 g1", 1, "x"), ("I", "11 g2", 1, None, "x")]
    assert_same(distinct_changes(changes(spark, *rows), Schema(SCHEMA.columns, [])), changes(spark, *rows[:2], rows[3]))


def test_null_keys_match_each_other(spark):
    rows = [("L", "0", 1), ("L", "0", None), ("L", "0", 2)]
    others = changes(spark, ("D", "1", None), ("D", "1", 2))
    assert_same(with_keys_of(changes(spark, *rows), others, SCHEMA, "left_anti"), changes(spark, rows[0]))


def test_a_before_image_removes_its_key_only_when_its_update_has_another(spark):
    rows = [("B", "11 f1", 1), ("U", "11 g1", 2, "x"), ("B", "12 g2", 3), ("U", "12 g3", 3, "y"), ("B", "13 g4", 4)]
    actual = outcomes(changes(spark, *rows), SCHEMA, Horizon(moves=True))
    assert_same(actual, changes(spark, ("D", "11 g1", 1), rows[1], rows[3]))


def test_absent_values_follow_a_row_through_its_keys_and_die_with_it(spark):
    rows = [
        *[("I", "11 f", 1, "a", "b"), ("U", "13 f", 1, "?", "b2"), ("U", "12 f", 1, "a2", "?")],
        *[("D", "14 f1", 1), ("I", "14 f2", 2, "?", "?"), ("B", "15 f1", 2), ("U", "15 f2", 3, "?", None)],
        ("U", "16 f", 1, "?", "other"),
    ]
    actual = outcomes(changes(spark, *rows), SCHEMA, Horizon(moves=True, partial=True)).where("stow_op != 'D'")
    assert_same(actual, changes(spark, ("U", "15 f2", 3, "a2", None), ("U", "16 f", 1, None, "other")))
