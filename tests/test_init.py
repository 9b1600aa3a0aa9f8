import json

import pytest

from lakestow.cli.main import main
from lakestow.errors import SettingsError


def init(zone, capsys, monkeypatch):
    monkeypatch.chdir(zone.folder)
    main(["init", "landing"])
    zone.config.write_text(text := capsys.readouterr().out)
    return text


def test_plain_files_get_a_project_that_runs_as_it_is(zone, capsys, monkeypatch):
    zone.land("orders/1.csv", "order_id;zip;price: net;on\n1;01234;9.50;2027-01-02\n2;99999;10;2027-01-03\n")
    init(zone, capsys, monkeypatch)
    orders = zone.project.settings_of("orders")
    assert (orders.landing.producer, orders.keys) == ("files", ["order_id"])
    assert orders.columns == {"order_id": "bigint", "price: net": "decimal(18,2)", "on": "date"}
    assert [row[1] for row in zone.parse("orders")] == ["01234", "99999"]


def test_replicate_needs_nothing_filled_in(zone, capsys, monkeypatch):
    for schema in "AB":
        zone.land_described(f"{schema}.T/LOAD1.csv", [("id", "INT4")], [(1,)], ["id"])
    assert "# keys, from the files: id" in init(zone, capsys, monkeypatch)
    assert zone.parse("b_t") == [(1,)]


@pytest.mark.parametrize(
    ("name", "content", "producer", "marked"),
    [
        ("S/T/LOAD00000001.csv", "1,a\n", "dms", ["column_names", "keys"]),
        (
            "t/d.s.t+0+0000000000.json",
            json.dumps({"op": "r", "after": {"id": 1, "day": 19000}}),
            "debezium",
            ["columns.day"],
        ),
    ],
    ids=["dms", "debezium"],
)
def test_what_only_the_user_knows_is_marked(zone, capsys, monkeypatch, name, content, producer, marked):
    zone.land(name, content)
    assert f"producer: {producer}" in init(zone, capsys, monkeypatch)
    with pytest.raises(SettingsError) as raised:
        assert zone.project
    assert sorted({line.split(": ")[1] for line in str(raised.value).splitlines()}) == [
        f"tables.t.{each}" for each in marked
    ]
