"""`land`, against real servers."""

import json
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow.parquet
import pytest
import yaml

from databases import PASSWORD
from lakestow import api
from lakestow.config.loader import load_project
from lakestow.errors import LakestowError, SettingsError
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.preview import preview
from zones import BIN, bag, command, select

BOTH = pytest.mark.parametrize("server", ["postgresql", "mariadb"], indirect=True)


@pytest.fixture
def server(request):
    return request.getfixturevalue(request.param)


def configure(zone, source, **settings):
    document = {"project": "test", "source": source, "landing": {"path": "landing"}, "storage": {"path": "storage"}}
    zone.config.write_text(yaml.safe_dump(document | settings))
    return zone


def land(zone, **options):
    return zone.store(lands=True, stores=False, **options)


def copies(zone, table):
    return sorted(folder for folder in zone.landing.glob(f"*.{table}/*"))


def parts(zone, table):
    """The last copy's files, read by pyarrow."""
    return [pyarrow.parquet.read_table(path).to_pylist() for path in sorted(copies(zone, table)[-1].glob("part-*"))]


def landed(zone, table):
    return Counter(tuple(row.values()) for part in parts(zone, table) for row in part)


def series(server, count):
    return f"generate_series(1, {count}) seq" if server.scheme == "postgresql" else f"seq_1_to_{count}"


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def check_types(zone, make, cases):
    """A case is a column's type, a value in SQL, and what must land. A second row is all NULL."""
    columns = ", ".join(f"c{n} {kind} NULL" for n, (kind, _, _) in enumerate(cases))
    values = ", ".join(value for _, value, _ in cases)
    configure(
        zone,
        make(
            f"CREATE TABLE t (id int PRIMARY KEY, {columns}); INSERT INTO t VALUES (1, {values}); INSERT INTO t (id) VALUES (2)"
        ),
    )
    land(zone)
    first, second = sorted(parts(zone, "t")[0], key=lambda row: row["id"])
    found = [(kind, value, first[f"c{n}"]) for n, (kind, value, _) in enumerate(cases)]
    assert [
        each for each, case in zip(found, cases, strict=True) if each != case or type(each[2]) is not type(case[2])
    ] == []
    assert set(second.values()) == {2, None}


def test_postgresql_types_are_exact(zone, postgresql):
    postgresql.run("ALTER ROLE reader SET extra_float_digits = 0")
    uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    made = "CREATE DOMAIN price AS numeric(6,2); CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE pair AS (a int, b text)"
    check_types(zone, lambda table: postgresql.make("types", f"{made}; {table}"), [
        ("smallint", "-32768", -32768), ("bigint", "9223372036854775807", 2**63 - 1), ("boolean", "false", False),
        ("numeric", "0.0000123456789123456789123456789123456789123", "0.0000123456789123456789123456789123456789123"),
        ("numeric(38,0)", "9" * 38, Decimal("9" * 38)), ("numeric(38,38)", "0." + "1" * 38, Decimal("0." + "1" * 38)),
        ("numeric(50,2)", "1" * 48, "1" * 48 + ".00"), ("numeric(5,2)", "'NaN'", "NaN"), ("numeric(3,-2)", "12300", Decimal(12300)),
        ("price", "1.5", Decimal("1.50")), ("money", "1234.5", "1234.50"),
        ("real", "16777216", 16777216.0), ("float8", "0.30000000000000004", 0.30000000000000004), ("float8", "'-Infinity'", float("-inf")),
        ("text", "E'a\\nb 🙂'", "a\nb 🙂"), ("varchar(3)", "''", ""), ("char(3)", "'a'", "a  "), ("bytea", "'\\x00ff'", b"\x00\xff"),
        ("date", "'1582-10-10'", date(1582, 10, 10)), ("date", "'0044-03-15 BC'", "0044-03-15 BC"), ("date", "'10000-01-01'", "10000-01-01"),
        ("timestamp", "'2026-03-08 02:30:00.123456'", utc(2026, 3, 8, 2, 30, 0, 123456)), ("timestamp", "'0001-01-01'", utc(1, 1, 1)),
        ("timestamptz", "'1900-01-01 12:00:00.5+05:45'", utc(1900, 1, 1, 6, 15, 0, 500000)), ("timestamptz", "'infinity'", "infinity"),
        ("time", "'24:00:00'", "24:00:00"), ("timetz", "'01:02:03.000004+05:45'", "01:02:03.000004+05:45"), ("interval", "'1 mon -2 s'", "P1MT-2S"),
        ("uuid", f"'{uuid}'", uuid), ("json", """'{"a":  1.10}'""", '{"a":  1.10}'), ("jsonb", "'null'", "null"),
        ("inet", "'10.0.0.1'", "10.0.0.1"), ("bit(3)", "B'010'", "010"), ("mood", "'sad'", "sad"), ("pair", "ROW(NULL, NULL)", "(,)"),
        ("int[]", "'{1,NULL}'", [1, None]), ("bigint[]", "'{}'", []), ("text[]", """ARRAY['a,"b', 'NULL', NULL]""", ['a,"b', "NULL", None]),
        ("boolean[]", "'{t,f}'", [True, False]), ("numeric(4,2)[]", "'{1.5}'", [Decimal("1.50")]), ("uuid[]", f"'{{{uuid}}}'", [uuid]),
        ("timestamptz[]", "'{2026-01-01 00:00+01}'", [utc(2025, 12, 31, 23)]), ("date[]", "'{infinity}'", "{infinity}"),
        ("int[]", "'{{1,2},{3,4}}'", "{{1,2},{3,4}}"), ("int[]", "'[0:1]={1,2}'", "[0:1]={1,2}"),
    ])  # fmt: skip


@pytest.mark.parametrize("scheme", ["mariadb", "mysql"])
def test_mariadb_types_are_exact_through_either_driver(zone, mariadb, scheme, request):
    def make(table):
        source = mariadb.make(f"types_{scheme}", table)
        mariadb.run(
            f"SET GLOBAL max_allowed_packet = {1 << (20 if scheme == 'mariadb' else 24)}"
        )  # the other driver refuses
        request.addfinalizer(lambda: mariadb.run("SET GLOBAL max_allowed_packet = DEFAULT"))
        return source | {"url": source["url"].replace("mariadb", scheme)}

    check_types(zone, make, [
        ("tinyint(1)", "7", 7), ("boolean", "-1", -1), ("tinyint unsigned", "255", 255), ("smallint unsigned", "65535", 65535),
        ("mediumint unsigned", "16777215", 2**24 - 1), ("int unsigned", "4294967295", 2**32 - 1), ("int(5) zerofill", "7", 7),
        ("bigint", "-9223372036854775808", -(2**63)), ("bigint unsigned", "18446744073709551615", Decimal(2**64 - 1)),
        ("bit(1)", "1", True), ("bit(9)", "b'100000001'", 257), ("bit(64)", "18446744073709551615", Decimal(2**64 - 1)), ("year", "0", 0),
        ("decimal(38,10)", "1" * 28 + ".5", Decimal("1" * 28 + ".5")), ("decimal(5,2) unsigned", "999.99", Decimal("999.99")),
        ("decimal(65,30)", "1" * 35, "1" * 35 + "." + "0" * 30), ("float", "16777215", 16777215.0), ("double", "0.30000000000000004e0", 0.30000000000000004),
        ("date", "'1582-10-10'", date(1582, 10, 10)), ("date", "'0000-00-00'", "0000-00-00"), ("date", "'2026-05-00'", "2026-05-00"),
        ("datetime(6)", "'2026-03-08 02:30:00.123456'", utc(2026, 3, 8, 2, 30, 0, 123456)), ("datetime", "'0000-00-00 00:00:00'", "0000-00-00 00:00:00"),
        ("timestamp(3)", "'2026-01-01 00:00:00.5'", utc(2026, 1, 1, 3, 30, 0, 500000)), ("time(6)", "'-838:59:59.000001'", "-838:59:59.000001"),
        ("text", "'a\\nb 🙂'", "a\nb 🙂"), ("varchar(3) CHARACTER SET latin1", "'é€'", "é€"), ("varchar(3) COLLATE utf8mb4_bin", "''", ""),
        ("json", """'{"a":  1.10}'""", '{"a":  1.10}'), ("enum('a','b')", "'b'", "b"), ("set('a','b')", "'a,b'", "a,b"),
        ("uuid", "'123e4567-e89b-12d3-a456-426655440000'", "123e4567-e89b-12d3-a456-426655440000"),
        ("binary(3)", "X'ff'", b"\xff\0\0"), ("longblob", "repeat(X'00ff', 1000000)", b"\0\xff" * 1000000),
        ("longtext", "repeat('é', 1000000)", "é" * 1000000), ("mediumtext CHARACTER SET latin1", "'é'", "é"), ("point", "point(0, 0)", b"\0\0\0\0\1\1" + bytes(19)),
    ])  # fmt: skip


@pytest.mark.slow
def test_a_database_reaches_the_storage_zone_and_follows_its_changes(zone, postgresql):
    source = postgresql.make("shop", """
        CREATE TABLE people (id int PRIMARY KEY, name text, ssn text, until date);
        INSERT INTO people VALUES (1, 'a', 'SECRET-1', '2030-01-01'), (2, 'b', 'SECRET-2', NULL), (3, 'c', 'SECRET-3', NULL);
        CREATE TABLE "_Odd/na.me" ("a b" int, "x""y" text); INSERT INTO "_Odd/na.me" VALUES (1, 'q'), (1, 'q');
        CREATE TABLE tmp_x (id int)""")  # fmt: skip
    postgresql.run("REVOKE SELECT ON shop.people FROM reader; GRANT SELECT (id, name, until) ON shop.people TO reader")
    source["options"] = "sensitive-columns=people.ssn\nexclude-tables=tmp_%\n"
    configure(zone, source, tables={"people": {"keep": ["current", "history"]}})
    shown = preview(zone.project, StoreOptions(), zone.spark)
    assert [copy.name for copy in shown.copies] == ["odd_na_me", "people"]
    assert list(zone.landing.iterdir()) == []
    zone.store(lands=True)
    assert select(zone, 'SELECT `a b`, `x"y` FROM odd_na_me') == [(1, "q"), (1, "q")]

    postgresql.run("DELETE FROM shop.people WHERE id = 2; UPDATE shop.people SET until = 'infinity' WHERE id = 3")
    people = zone.store(lands=True, tables=("people",))["people"]
    assert (people.landed, people.upserted, people.deleted) == (2, 1, 1)
    assert zone.rows("people") == bag((1, "a", "2030-01-01"), (3, "c", "infinity"))
    assert Counter(select(zone, "SELECT id, until, stow_valid_to IS NULL FROM people_history")) == bag(
        (1, "2030-01-01", True), (2, None, False), (3, None, False), (3, "infinity", True)
    )
    assert len(copies(zone, "people")) == 1
    assert PASSWORD not in shown.model_dump_json()


@pytest.mark.slow
def test_an_incremental_table_takes_late_commits_and_a_full_copy_takes_its_deletes(zone, mariadb):
    source = mariadb.make("newer", """
        CREATE TABLE t (id int PRIMARY KEY, v text, at datetime);
        INSERT INTO t VALUES (1, 'old', '2026-01-01'), (2, 'old', '2026-01-01'), (3, 'last', '2026-02-01 12:00'), (4, 'far', '2099-01-01')""")  # fmt: skip
    configure(zone, source, tables={"t": {"incremental_column": "at"}}).store(lands=True)
    mariadb.run("""USE newer; DELETE FROM t WHERE id = 1;
        INSERT INTO t VALUES (5, 'late', '2026-02-01 11:30'), (6, 'new', '2026-03-01'), (7, 'undated', NULL)""")
    zone.store(lands=True)
    assert {row[0] for row in landed(zone, "t")} == {3, 4, 5, 6, 7}
    assert {row[0] for row in zone.rows("t")} == {1, 2, 3, 4, 5, 6, 7}
    zone.store(reload=True)  # from the full copy and the newer one
    assert {row[0] for row in zone.rows("t")} == {1, 2, 3, 4, 5, 6, 7}
    zone.store(lands=True, full=True)
    assert Counter(row[:2] for row in zone.rows("t")) == bag(*mariadb.run("SELECT id, v FROM newer.t"))
    assert len(copies(zone, "t")) == 1


@BOTH
def test_splits_are_even_and_stay_within_the_limits(zone, server):
    source = server.make("splits", f"""
        CREATE TABLE skewed (id bigint PRIMARY KEY);
        INSERT INTO skewed SELECT CASE WHEN seq > 19000 THEN seq * 1000000000000 ELSE seq END FROM {series(server, 20000)};
        CREATE TABLE twin (tenant int, id decimal(30,1), PRIMARY KEY (tenant, id)); INSERT INTO twin SELECT 1, id - 0.5 FROM skewed;
        CREATE TABLE nulls (id int); INSERT INTO nulls SELECT seq FROM {series(server, 5000)}; INSERT INTO nulls VALUES (NULL);
        CREATE TABLE words (w varchar(9) PRIMARY KEY); INSERT INTO words VALUES ('a'), ('B'), ('c');
        CREATE TABLE empty (id int PRIMARY KEY); CREATE VIEW view_of AS SELECT w FROM words;
        {"ANALYZE" if server.scheme == "postgresql" else "ANALYZE TABLE skewed, twin, nulls"}""")  # fmt: skip
    source |= {"rows_per_split": 1000, "options": ["connections-per-job=4", "total-allowed-connections=5"]}
    configure(zone, source, tables={"nulls": {"keys": ["id"]}})
    counts = []
    with server.meanwhile(lambda cursor: (cursor.execute(server.readers), counts.append(len(cursor.fetchall())))):
        results = land(zone)
    assert 2 <= max(counts) <= 5
    assert {name: result.connections for name, result in results.items()} == {
        "skewed": 4, "twin": 4, "nulls": 4, "words": 1, "empty": 1, "view_of": 1,
    }  # fmt: skip
    for table in results:
        assert landed(zone, table) == bag(*server.run(f"SELECT * FROM splits.{table}")), table
    sizes = list(map(len, parts(zone, "skewed")))
    assert len(sizes) >= 3
    assert max(sizes) < 1.1 * min(sizes)

    counts.clear()
    configure(zone, source | {"options": "total-allowed-connections=1"})
    with server.meanwhile(lambda cursor: (cursor.execute(server.readers), counts.append(len(cursor.fetchall())))):
        land(zone)
    assert max(counts) == 1


@BOTH
def test_a_copy_is_consistent_while_a_writer_is_busy(zone, server):
    """On MariaDB, that takes a single connection."""
    source = server.make("bank", f"""
        CREATE TABLE accounts (id int PRIMARY KEY, balance int);
        INSERT INTO accounts SELECT seq, 0 FROM {series(server, 30000)}""")  # fmt: skip
    configure(zone, source | {"rows_per_split": 1000, "connections_per_job": 9 if server.scheme == "postgresql" else 1})
    transfer = "UPDATE bank.accounts SET balance = balance + CASE WHEN id = 1 THEN -1 ELSE 1 END WHERE id IN (1, 30000)"
    with server.meanwhile(lambda cursor: cursor.execute(transfer)):
        land(zone)
    balances = dict(landed(zone, "accounts").keys())
    assert len(parts(zone, "accounts")) == (8 if server.scheme == "postgresql" else 1)
    assert (len(balances), sum(balances.values())) == (30000, 0)
    assert 0 < balances[30000] < server.run("SELECT balance FROM bank.accounts WHERE id = 30000")[0][0]


@BOTH
def test_a_connection_dropped_mid_split_gives_each_row_once(zone, server):
    source = server.make(
        "drops",
        f"CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT seq, repeat('x', 200) FROM {series(server, 150000)}",
    )
    configure(zone, source | {"rows_per_split": 50000})
    killed = []

    def kill_one(cursor):
        cursor.execute(server.readers)
        for number, statement in () if killed else cursor.fetchall():
            if "stow_split >=" in statement and not killed:
                killed.append(number)
                cursor.execute(
                    f"SELECT pg_terminate_backend({number})" if server.scheme == "postgresql" else f"KILL {number}"
                )

    with server.meanwhile(kill_one):
        land(zone)
    assert killed
    assert landed(zone, "t") == Counter((number, "x" * 200) for number in range(1, 150001))
    assert len(copies(zone, "t")) == 1


@BOTH
def test_mistakes_get_plain_messages(zone, server):
    pause = "pg_sleep(30)::text" if server.scheme == "postgresql" else "sleep(30)"
    source = server.make("wrong", f"CREATE TABLE t (id int, ssn text); CREATE VIEW slow AS SELECT {pause} AS s")
    for change, settings, message in [
        ({"password": "not-the-password"}, {}, "Correct source.user or source.password"),
        ({"url": source["url"].replace(str(server.port), "1")}, {}, "see that the database is up"),
        ({"driver": "org.example.Driver"}, {}, "org.example.Driver is not in Spark or in source.jars"),
        ({"schemas": ["wrnog"]}, {}, "did you mean wrong"),
        ({}, {"sensitive_columns": ["tt.ssn"]}, "names no table in the source"),
    ]:
        with pytest.raises(LakestowError, match=message) as raised:
            land(configure(zone, source | change, **settings))
        assert "not-the-password" not in str(raised.value)
    results = configure(zone, source | {"query_timeout": "1s"}, sensitive_columns=["t.snn"]).run(
        lands=True, stores=False
    )
    assert "names snn, which wrong.t does not have" in results["t"].error
    assert results["slow"].error.endswith("Raise source.query_timeout.")
    assert list(zone.landing.glob("*/*")) == []


def test_only_a_complete_copy_is_stored_and_a_forbidden_table_fails_alone(zone, postgresql):
    configure(zone, postgresql.make("half", "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)"))
    postgresql.run("CREATE TABLE half.closed (id int)")
    results = zone.run(lands=True, stores=False)
    assert (
        results["closed"].error
        == "The database said: permission denied for table closed. Grant SELECT on it, or leave it out with exclude_tables."
    )
    (copy,) = copies(zone, "t")
    manifest = (copy / "_copy.json").read_bytes()
    (copy / "_copy.json").unlink()
    assert zone.run() == {}
    (copy / "_copy.json").write_bytes(manifest)
    next(copy.glob("part-*")).rename(copy / "other.parquet")
    assert "its files are not those that land wrote" in zone.run()["t"].error


def test_postgresql_hides_nothing_and_leaks_nothing_through_policies_and_inheritance(zone, postgresql):
    source = postgresql.make("family", """
        CREATE TABLE parent (id int, ssn text); CREATE TABLE child () INHERITS (parent); INSERT INTO child VALUES (1, 'x');
        CREATE TABLE guarded (id int); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY""")  # fmt: skip
    results = configure(zone, source, sensitive_columns=["parent.ssn"]).run(lands=True, stores=False)
    assert (landed(zone, "parent"), landed(zone, "child")) == (bag(), bag((1,)))
    assert "Give the user BYPASSRLS" in results["guarded"].error


@pytest.mark.long
def test_run_from_the_command_line_shows_the_password_nowhere(dry_zone, postgresql):
    source = postgresql.make(
        "whole",
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1); CREATE VIEW bad AS SELECT 1 / (id - 1) AS x FROM t",
    )
    configure(dry_zone, source | {"password": "${SHOP_PASSWORD}"})
    done = command(BIN / "lakestow", "run", "--json", cwd=dry_zone.folder, SHOP_PASSWORD=PASSWORD)
    assert [(t["name"], t["state"]) for t in json.loads(done.stdout)["tables"]] == [
        ("bad", "Error"),
        ("t", "Completed"),
    ]
    assert dry_zone.rows("t") == bag((1,))
    assert b"s3cret" not in dry_zone.written_bytes() + (done.stdout + done.stderr).encode()


@pytest.mark.long
def test_another_database_works_by_naming_its_driver(zone):
    script = "CREATE TABLE IF NOT EXISTS T (ID BIGINT PRIMARY KEY, D DECIMAL(9,2), U UUID) AS SELECT X, X / 4.0, NULL FROM SYSTEM_RANGE(1, 30)"
    source = {
        "url": f"jdbc:h2:{zone.folder}/db;INIT={script}",
        "driver": "org.h2.Driver",
        "jars": "com.h2database:h2:2.3.232",
    }
    assert configure(zone, source | {"rows_per_split": 10}).store(lands=True)["t"].connections == 3
    assert zone.rows("t") == bag(*((number, Decimal(number) / 4, None) for number in range(1, 31)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("url: 'jdbc:postgresql://h/d?password=hunter22'", "holds a secret"),
        ("url: 'jdbc:mysql://u:hunter22@h/d'", "holds a secret"),
        ("url: 'jdbc:oracle:thin:@h:1521/d'", "driver: is required for jdbc:oracle"),
        ("url: 'jdbc:mysql://h/d'\n  password: @hunter22", "cannot be read as YAML at line 6"),
        ("url: 'jdbc:mysql://h/d'\n  password: *hunter22", "cannot be read as YAML at line 6"),
        ("url: 'jdbc:mysql://h/d'\n  options: include-table=a", "each line must be name=value"),
        ("url: 'jdbc:mysql://h/d'\n  options: connections-per-job=5\n  connections_per_job: 6", "differ; keep one"),
    ],
)
def test_a_wrong_source_is_explained_without_its_password(tmp_path, text, message):
    (tmp_path / "p.yaml").write_text(f"project: p\nlanding: {{path: in}}\nstorage: {{path: out}}\nsource:\n  {text}\n")
    with pytest.raises(SettingsError, match=message) as raised:
        load_project(tmp_path / "p.yaml")
    assert "hunter22" not in str(raised.value)


@pytest.mark.slow
@BOTH
def test_a_view_that_selects_a_sensitive_column_waits_for_the_users_word(zone, server):
    source = server.make("viewed", """
        CREATE TABLE people (id int, ssn text); INSERT INTO people VALUES (1, 'SECRET');
        CREATE VIEW renamed AS SELECT id, ssn AS tax_id FROM people;
        CREATE VIEW nested AS SELECT id, lower(tax_id) AS code FROM renamed;
        CREATE VIEW derived AS SELECT x FROM (SELECT ssn AS x FROM people) d;
        CREATE VIEW harmless AS SELECT id FROM people WHERE ssn IS NOT NULL""")  # fmt: skip
    if server.scheme == "mariadb":
        hidden = configure(zone, source, sensitive_columns=["people.ssn"]).run(
            lands=True, stores=False, tables=("renamed",)
        )
        assert "SHOW VIEW" in hidden["renamed"].error
        server.run("GRANT SHOW VIEW ON viewed.* TO reader")
    results = configure(zone, source, sensitive_columns=["people.ssn"]).run(lands=True, stores=False)
    assert "add renamed.tax_id to sensitive_columns" in results["renamed"].error
    assert "add nested.code to sensitive_columns" in results["nested"].error
    assert "add derived to source.allowed_views" in results["derived"].error
    assert {name: landed(zone, name) for name in results if copies(zone, name)} == dict.fromkeys(
        ("people", "harmless"), bag((1,))
    )
    configure(zone, source | {"allowed_views": ["derived"]}, sensitive_columns=["people.ssn", "renamed.tax_id"])
    zone.run(lands=True, stores=False, tables=("renamed", "derived"))
    assert (landed(zone, "renamed"), landed(zone, "derived")) == (bag((1,)), bag(("SECRET",)))


@pytest.mark.slow
def test_a_table_that_is_gone_from_the_source_fails_until_it_is_left_out(zone, postgresql):
    source = postgresql.make("dropped", "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    configure(zone, source).store(lands=True)
    postgresql.run("DROP TABLE dropped.t")
    assert "dropped.t is no longer in the source" in zone.run(lands=True)["t"].error
    assert api.status(zone.project).tables[0].state == "Error"
    assert (configure(zone, source, exclude_tables=["t"]).store(lands=True), zone.rows("t")) == ({}, bag((1,)))
