import json
import re

import jsonschema
import pytest
import yaml

from lakestow.config import types, units
from lakestow.config.loader import load_project
from lakestow.config.patterns import matches
from lakestow.config.schema import project_schema
from lakestow.config.stored import StoredSettings
from lakestow.errors import SettingsError
from zones import ROOT

BASE = "project: p\nlanding: {path: in, producer: dms}\nstorage: {path: out}\n"


def load(tmp_path, text):
    (tmp_path / "p.yaml").write_text(text)
    return load_project(tmp_path / "p.yaml")


def test_all_errors_are_reported_at_once_with_their_lines(tmp_path):
    text = (
        BASE
        + "exclude_table: [a]\ntables:\n  t:\n    keys: [a]\n    keys: [b]\n    columns: {a: money}\n    load_settle: 5\n"
    )
    with pytest.raises(SettingsError) as raised:
        load(tmp_path, text + "    op_column: ${LAKESTOW_UNSET}\n")
    lines = [line.partition("p.yaml, ")[2] for line in str(raised.value).splitlines()]
    assert [line[:60] for line in lines] == [
        "line 4: exclude_table: is not a setting; did you mean exclud",
        "line 8: tables.t.keys: is repeated",
        "line 9: tables.t.columns.a: 'money' is not a type; use decim",
        "line 10: tables.t.load_settle: '5' is not a duration; write ",
        "line 11: tables.t.op_column: needs the environment variable ",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "project: is required"),
        ("- a", "must be a mapping"),
        ("a: [", "cannot be read as YAML"),
        (BASE.replace("out", "in/out"), "overlaps the landing zone"),
        (BASE + "tables: {../x: {}}", "a table's name holds letters"),
        (BASE + "sensitive_columns: [ssn]", "table.column"),
        (BASE + "tables: {t: {columns: {a: decimal(12,2)}}}", "needs quotes"),
        (BASE + "a: &a [*a]", "expands past"),
    ],
)
def test_a_wrong_file_is_explained(tmp_path, text, message):
    with pytest.raises(SettingsError, match=message):
        load(tmp_path, text)


def test_a_tables_settings_lie_over_the_defaults_and_the_project(tmp_path, monkeypatch):
    monkeypatch.setenv("ZONE", "zone")
    project = load(
        tmp_path,
        "project: p\nlanding: {path: '${ZONE}/in', producer: dms, text: {null_value: NULL, quote: \"'\"}}\n"
        "storage: {path: out}\ndefaults: {keys: id, load_settle: 2min}\n"
        "tables:\n  T: {keys: [no, 010], landing: {text: {field_delimiter: '\\001'}}}\n  bare:\n",
    )
    table = project.settings_of("t")
    assert (table.keys, table.load_settle, table.landing.path) == (["no", "010"], 120, str(tmp_path / "zone/in"))
    assert (table.landing.text.field_delimiter, table.landing.text.null_value) == ("\x01", "NULL")
    assert project.settings_of("bare").keys == ["id"]


def test_the_example_projects_load():
    projects = [load_project(path) for path in (ROOT / "conf").glob("*.yaml")]
    assert "sales" in {project.project for project in projects}


def test_percent_is_the_only_wildcard():
    assert matches(["TMP_%"], ["tmp_a"])
    assert matches(["a[1]*?"], ["A[1]*?"])
    assert not any(matches([pattern], ["tmpxa"]) for pattern in ("tmp_a", "tmp*", "tmp?a", "tmp.a", "tmp"))


def test_delimiter_spellings():
    spelled = ["0x0102", "\\001", "\\054", "\\x1f", "\\t", "\\r\\n", "||", "\\", "\\N", "0xC2A7", "§"]
    assert list(map(units.delimiter, spelled)) == [
        "\x01\x02",
        "\x01",
        ",",
        "\x1f",
        "\t",
        "\r\n",
        "||",
        "\\",
        "\\N",
        "§",
        "§",
    ]


def test_type_names():
    spelled = ["INT8", "UINT4", "UINT8", "REAL4", "Decimal( 12, 2 )", "NUMERIC(40,0)", "NUMBER", "VARCHAR(10)", "BLOB"]
    stored = ["bigint", "bigint", "decimal(20,0)", "float", "decimal(12,2)", "string", "string", "string", "binary"]
    assert list(map(types.parse, spelled)) == stored


@pytest.mark.parametrize(
    ("one", "other", "wider"),
    [
        ("decimal(17,0)", "decimal(17,2)", "decimal(19,2)"),
        ("int", "bigint", "bigint"),
        ("int", "decimal(5,2)", "decimal(12,2)"),
        ("float", "double", "double"),
        ("bigint", "double", None),
        ("decimal(38,0)", "decimal(3,1)", None),
        ("int", "string", None),
    ],
)
def test_widening_loses_nothing(one, other, wider):
    assert types.widen(one, other) == types.widen(other, one) == wider


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"format": "textfile", "text": {"record_delimiter": "\\r"}}, "the only one that Hive reads"),
        ({"format": "textfile", "text": {"quote": '"'}}, "unknown to Hive's delimited text"),
        ({"format": "textfile", "text": {"field_delimiter": "||"}}, "reads only its first byte"),
        ({"format": "textfile", "text": {"field_delimiter": "-"}}, "numbers, dates or base64"),
        ({"format": "textfile", "text": {"header": "names"}}, "would read the header as a row"),
        ({"format": "textfile", "text": {"field_delimiter": ",", "null_value": "a,b"}}, "cannot hold a delimiter"),
        ({"format": "textfile", "register": False, "keys": ["id"]}, "for tables with no keys"),
        ({"format": "orc", "compression": "bzip2"}, "Hive has no bzip2 in orc"),
        ({"format": "orc", "text": {"null_value": "@"}}, "does not apply to the format orc"),
        ({"buckets": {"by": "id", "count": 4}}, "does not apply to the format delta"),
        ({"keys": ["id"], "partition": {"length": "1d"}}, "needs a column in a table with keys"),
        ({"partition": {"length": "90s"}}, "is not a partition length"),
        ({"drop_statement": "DROP TABLE t"}, "only by table_action: replace"),
        ({"location": "landing/t"}, "overlaps the landing zone"),
        ({"location": "storage"}, "a folder of its own"),
    ],
)
def test_storage_settings_that_cannot_work_are_refused_with_the_reason(dry_zone, settings, message):
    with pytest.raises(SettingsError, match=rf"line \d+: tables\.t\..*{message}"):
        load_project(dry_zone.configure_with_catalog("files", tables={"t": settings}).config)


@pytest.mark.parametrize(
    ("text", "properties"),
    [
        ('"KEY1=VALUE1,KEY2=VALUE2"', {"KEY1": "VALUE1", "KEY2": "VALUE2"}),
        (
            '"separatorChar=\\t,quoteChar="""",escapeChar=;"',
            {"separatorChar": "\t", "quoteChar": '"', "escapeChar": ";"},
        ),
        ('separatorChar=,,quoteChar=""""', {"separatorChar": ",", "quoteChar": '"'}),
    ],
)
def test_serde_properties_as_replicate_spells_them(text, properties):
    assert StoredSettings.model_validate({"serde_properties": text}).serde_properties == properties


def test_the_json_schema_is_current_and_agrees_with_the_loader():
    schema = json.loads((ROOT / "conf/lakestow.schema.json").read_text())
    assert schema == project_schema(), "run make format"
    validator = jsonschema.Draft202012Validator(schema)
    examples = [
        text for page in (ROOT / "docs").glob("*.md") for text in re.findall(r"(?s)```yaml\n(.*?)```", page.read_text())
    ]
    for text in [
        (ROOT / "conf/lakestow.yaml").read_text(),
        BASE + "tables:\n  bare:\n  t: {keys: id, load_settle: 5min}",
        *examples,
    ]:
        validator.validate(yaml.safe_load(text))
    for wrong in (
        "exclude_table: [a]",
        "defaults: {format: excel}",
        "defaults: {load_settle: soon}",
        "parallel_tables: 0",
    ):
        assert not validator.is_valid(yaml.safe_load(BASE + wrong)), wrong
    assert not validator.is_valid(yaml.safe_load(BASE.replace(", producer: dms", "")))
