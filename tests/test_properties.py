"""Seeded property tests of the parsers and spellers that lakestow wrote."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from lakestow import sql
from lakestow.config import types, units
from lakestow.config.patterns import matches
from lakestow.config.stored import StoredSettings
from lakestow.landing.copies import table_folder
from lakestow.landing.formats.dialect import Dialect
from lakestow.landing.formats.header import _typed_header
from lakestow.landing.source import is_data

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
AWKWARD = st.text("ab%_.*?[]!-,=\"'`\\$ {}\n\té", max_size=8)
TYPES = st.sampled_from(["INT4", "STRING", "varchar(10)", "decimal(12,2)", "DATETIME", "bigint"])


@seeded
@given(
    st.lists(st.tuples(st.text("ab é_-.", min_size=1).map(str.strip).filter(bool), TYPES), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
)
def test_a_typed_header_gives_back_its_names_and_types(columns, delimiter):
    line = delimiter.join(f"{name}:{kind}" for name, kind in columns)
    found = _typed_header(line, Dialect(delimiter, "\n", '"', '"', "", "utf-8", True))
    assert [(column.name, column.type) for column in found] == [(name, types.parse(kind)) for name, kind in columns]


@seeded
@given(
    st.dictionaries(
        st.text("abc.", min_size=1), AWKWARD.filter(lambda text: not re.fullmatch(r"\\.*", text, re.S)), min_size=1
    )
)
def test_a_serde_string_gives_back_its_properties(properties):
    text = ",".join(f'{key}="{value.replace(chr(34), chr(34) * 2)}"' for key, value in properties.items())
    for spelled in (text, f'"{text}"'):
        assert StoredSettings.model_validate({"serde_properties": spelled}).serde_properties == properties


@seeded
@given(st.integers(0, 10**9), st.integers(0, 2**50), st.text(max_size=8))
def test_durations_and_sizes_are_read_as_spelled_and_nothing_else_crashes(seconds, size, noise):
    assert (units.seconds(units.spelled_seconds(seconds)), units.size(units.spelled_size(size))) == (seconds, size)
    for read in (units.seconds, units.size, units.share, units.partition_length, units.time_of_day):
        try:
            assert read(noise) is not None
        except ValueError as error:
            assert repr(noise) in str(error)


@seeded
@given(AWKWARD, AWKWARD)
def test_only_percent_is_special_in_a_pattern(pattern, name):
    assert matches([pattern], [name]) == bool(re.fullmatch(".*".join(map(re.escape, pattern.split("%"))), name, re.S))
    assert matches([pattern], [pattern.replace("%", name).upper()])


@seeded
@given(st.text(min_size=1, max_size=8), st.text(min_size=1, max_size=8))
def test_any_table_has_a_folder_of_its_own_that_discovery_reads(schema, name):
    from urllib.parse import unquote

    folder = table_folder(schema, name)
    assert (list(map(unquote, folder.split("."))), "/" in folder, is_data(f"{folder}/part.parquet")) == (
        [schema, name],
        False,
        True,
    )


def test_spark_reads_names_and_text_as_they_were_given(spark):
    texts = []
    seeded(given(AWKWARD | st.text(max_size=8))(lambda text: texts.append(text)))()
    names = [text if text and "${" not in text else "x" for text in texts]
    frame = spark.sql(
        "SELECT "
        + ", ".join(f"{sql.literal(text)} AS {sql.name(name)}" for text, name in zip(texts, names, strict=True))
    )
    assert (frame.columns, list(frame.toDF(*map(str, range(len(texts)))).collect()[0])) == (names, texts)
