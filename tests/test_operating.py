"""status, abort, log, results and control tables, as whoever is on call meets them."""

import json
import re
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

from databases import wait_for
from lakestow import api
from lakestow.cli.main import main
from lakestow.state.lease import Lease
from lakestow.state.runs import TableResult, record_table
from zones import BIN, ROOT, bag, command

HANG = "java_method('java.lang.Thread', 'sleep', 600000L + length(id))"


@pytest.fixture
def ask(dry_zone, capsys, monkeypatch):
    """Runs a command that needs no Spark, and gives its exit status and what it printed."""
    monkeypatch.chdir(dry_zone.folder)

    def run(*arguments):
        capsys.readouterr()
        try:
            main(list(arguments))
            code = 0
        except SystemExit as end:
            code = end.code
        return code, "".join(capsys.readouterr())

    return run


def states(zone):
    return {table.name: table.state for table in api.status(zone.project).tables}


@contextmanager
def running(zone, *arguments):
    with (zone.folder / "stderr").open("w") as errors:
        process = subprocess.Popen(
            [BIN / "lakestow", *arguments], cwd=zone.folder, stdout=subprocess.PIPE, stderr=errors, text=True
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def test_a_run_is_followed_through_every_state_aborted_and_run_again(zone, ask):
    zone.configure("files", parallel_tables=1, defaults={"keys": ["id"], "columns": {"id": "int"}})
    for name, text in {"a_good": "1", "b_bad": "x", "c_slow": "3", "d_later": "4"}.items():
        zone.land(f"{name}/1.csv", f"id\n{text}\n", at=time.time() - 3 * 3600)
    assert set(states(zone).values()) == {"Queued"}
    assert ask("status", "--check")[0] == 0
    assert "a_good is 3 h behind" in ask("status", "--check", "--max-lag", "2h")[1]

    with running(
        zone, "store", "--set", f"tables.c_slow.where={HANG} IS NOT NULL", "--result", "result.json"
    ) as process:
        wait_for(lambda: states(zone)["c_slow"] == "Loading", 180)
        assert states(zone) == {"a_good": "Completed", "b_bad": "Error", "c_slow": "Loading", "d_later": "Queued"}
        with running(zone, "log", "--follow", "--tables", "c_slow") as follower:
            time.sleep(2)
            code, said = ask("abort")
            assert (code, "Canceled" in said, process.wait(30)) == (0, True, 1)
            followed = follower.communicate(timeout=30)[0]
    assert "c_slow: storing 1 file" in followed and "store ended: Canceled" in followed and "a_good" not in followed
    expected = {"a_good": "Completed", "b_bad": "Error", "c_slow": "Canceled", "d_later": "Canceled"}
    result = json.loads((zone.folder / "result.json").read_text())
    assert (result["state"], {table["name"]: table["state"] for table in result["tables"]}) == ("Canceled", expected)
    assert {table["name"]: table["state"] for table in json.loads(ask("status", "--json")[1])["tables"]} == expected
    assert ask("status", "--check")[0] == 1
    detail = ask("status", "b_bad")[1]
    assert '"x" is not an int' in detail and "INSERT INTO delta." in detail

    zone.land("b_bad/1.csv", "id\n2\n")
    assert api.store(zone.project, zone.spark).ok
    assert [zone.rows(name) for name in expected] == [bag((number,)) for number in (1, 2, 3, 4)]
    assert ask("status", "--check", "--max-lag", "1s")[0] == 0
    assert [(table.rows, table.lag_seconds) for table in api.status(zone.project).tables] == [(1, 0)] * 4
    assert [run["state"] for run in json.loads(ask("log", "--runs", "--json")[1])] == ["Completed", "Canceled"]


@pytest.mark.parametrize(
    ("sent", "state"), [(signal.SIGINT, "Canceled"), (signal.SIGTERM, "Canceled"), (signal.SIGKILL, "Dead")]
)
def test_a_run_that_gets_a_signal_shows_how_it_ended(dry_zone, ask, sent, state):
    ask("store", "-c", str(dry_zone.configure("files").config))
    dry_zone.land("t/1.csv", "id\n1\n")
    with Lease(dry_zone.project.state_path, "t").held("other", 0, print), running(dry_zone, "store") as process:
        wait_for(lambda: states(dry_zone) == {"t": "Loading"})
        process.send_signal(sent)
        process.wait(30)
    assert [run.state for run in api.status(dry_zone.project).runs] == [state]
    assert ask("status", "--check")[0] == 1
    if state == "Dead":
        assert "is dead" in api.status(dry_zone.project).tables[0].error
        dry_zone.land("other/_SUCCESS", "")
        ask("compact")  # any later run files the record, and the table keeps its news
        assert [run["state"] for run in json.loads(ask("log", "--runs", "--json")[1])] == [
            "Completed",
            "Dead",
            "Completed",
        ]
        assert states(dry_zone) == {"t": "Error"}


def test_a_statement_that_hangs_is_cancelled_and_fails_its_table_alone(zone):
    zone.configure("files", statement_timeout="2s", tables={"slow": {"where": f"{HANG} IS NOT NULL"}}).land(
        "slow/1.csv", "id\n1\n"
    )
    slow = zone.run()["slow"]
    assert "cancelled after statement_timeout (2s)" in slow.error
    assert zone.spark.range(3).count() == 3
    wait_for(lambda: not zone.spark.sparkContext.statusTracker().getActiveJobsIds())


@pytest.mark.slow
def test_control_tables_can_be_queried_without_being_published(zone):
    zone.configure("files", defaults={"keys": ["id"]}).land("t/1.csv", "id\n1\n2\n")
    first = api.store(zone.project, zone.spark)
    zone.land("t/2.csv", "id,v\n1,a\n")
    second = api.store(zone.project, zone.spark)

    def rows(statement):
        return api.sql(zone.project, statement, zone.spark).rows

    assert rows("SELECT run, table_name, state, upserted FROM stow_runs ORDER BY run") == [
        [first.run, "t", "Completed", 2],
        [second.run, "t", "Completed", 1],
    ]
    assert rows("SELECT version, column_name, is_key FROM stow_schemas ORDER BY 1, ordinal") == [
        [1, "id", True],
        [2, "id", True],
        [2, "v", False],
    ]
    assert rows("SELECT file, bytes, row_count FROM stow_files JOIN stow_status USING (table_name) ORDER BY 1") == [
        ["t/1.csv", 7, 2],
        ["t/2.csv", 9, 2],
    ]


@pytest.mark.long
def test_control_tables_are_published_and_follow_a_change_of_format(zone, in_hive):
    zone.configure_with_catalog(
        "files", control_tables={"format": "textfile"}, tables={"bad": {"columns": {"id": "int"}}}
    )
    zone.land("t/1.csv", "id\n1\n")
    zone.land("bad/1.csv", 'id\n"two\nlines"\n')
    result = api.run(zone.project, zone.spark)
    expected = [(result.run, "Error", table.name, table.error) for table in result.tables]
    assert zone.sql("SELECT run, run_state, table_name, error FROM {db}.stow_runs ORDER BY 3") == expected
    assert zone.sql("SELECT table_name, state FROM {db}.stow_status ORDER BY 1") == [
        ("bad", "Error"),
        ("t", "Completed"),
    ]
    zone.configure_with_catalog("files", control_tables={"format": "delta"}, exclude_tables=["bad"])
    assert api.run(zone.project, zone.spark).ok
    assert [(row["table_name"], row["file"]) for row in zone.records("stow_files")] == [("t", "t/1.csv")]


def test_a_failure_shows_while_it_is_tried_again_and_when_the_landing_zone_is_lost(dry_zone, ask):
    ask("store", "-c", str(dry_zone.configure("files").config))
    dry_zone.land("t/1.csv", "id\n1\n")
    with Lease(dry_zone.project.state_path, "t").held("other", 0, print):
        record_table(dry_zone.project.state_path, "earlier", TableResult(name="t", state="Error", error="bad row"))
        with running(dry_zone, "store"):
            wait_for(lambda: states(dry_zone) == {"t": "Loading"})
            code, said = ask("status", "--check")
            assert (code, "Last time: bad row" in said) == (1, True)
    dry_zone.landing.rename(dry_zone.folder / "lost")
    code, said = ask("status", "--check")
    assert (code, "landing zone cannot be read" in said, "Dead" in said) == (1, True, True)


def test_the_manuals_python_example_runs(zone, monkeypatch, capsys):
    zone.configure("files").land("orders/1.csv", "id\n1\n")
    zone.land("order_lines/1.csv", "")
    monkeypatch.chdir(zone.folder)
    exec(re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/operating.md").read_text())[-1], {"spark": zone.spark})
    assert capsys.readouterr().out.splitlines()[-2:] == ["orders Completed 1 None", "[[1]]"]
    assert all(hasattr(api, name) for name in api.__all__)


def test_the_result_file_is_written_however_a_run_ends(dry_zone, ask):
    dry_zone.configure("files")
    for arguments, code, state in [((), 0, "Completed"), (("--set", "parallel_tables=0"), 2, "Error")]:
        assert ask("run", "--result", "out/result.json", *arguments)[0] == code
        assert json.loads((dry_zone.folder / "out/result.json").read_text())["state"] == state
    dry_zone.land("t/1.csv", "id\n1\n")
    assert (
        command(BIN / "lakestow", "run", "--result", "r.json", cwd=dry_zone.folder, JAVA_HOME="/missing").returncode
        == 1
    )
    assert "Install Java" in json.loads((dry_zone.folder / "r.json").read_text())["error"]


def test_settings_shows_what_holds_and_no_secret(dry_zone, ask, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "hunter22")
    spark = {"spark.hadoop.fs.s3a.secret.key": "hunter23", "spark.odd": "hunter24", "spark.driver.memory": "4g"}
    source = {"url": "jdbc:mysql://h/d", "password": "${DB_PASSWORD}", "properties": {"trustStorePassword": "hunter25"}}
    dry_zone.configure(
        "files",
        source=source,
        spark=spark,
        queue="night",
        tables={"t": {"where": "v != '${DB_PASSWORD}'", "keys": ["a"]}},
    )
    overrides = [
        "tables.T.keys=[b, c]",
        "spark.sql.shuffle.partitions=7",
        "state.lease_wait=90s",
        "tables.t.columns.a.b=decimal(9,2)",
    ]
    code, said = ask("settings", *(part for each in overrides for part in ("--set", each)))
    assert (code, "hunter" in said, "v != '${DB_PASSWORD}'" in said) == (0, False, True)
    monkeypatch.delenv("DB_PASSWORD")
    assert ask("abort")[0] == ask("status")[0] == 0
    assert {
        'tables.t.keys: ["b", "c"]', 'spark.spark.sql.shuffle.partitions: "7"', 'spark.spark.driver.memory: "4g"', 'state.lease_wait: "90s"',
        'tables.t.columns.a.b: "decimal(9,2)"', 'defaults.target_file_size: "128MB"  # default', 'source.password: "***"', 'queue: "night"',
    } <= set(said.splitlines())  # fmt: skip
    assert api.load_project(dry_zone.config, {"source": "", "tables": ""}).spark_settings["spark.yarn.queue"] == "night"


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (None, ["store", "-c", "lakestow.yml"], "lakestow.yml does not exist. Name the project file with -c"),
        (("project:", "\tproject:"), ["store"], "cannot be read as YAML at line 4"),
        (
            ("producer: files", "producer: qlik"),
            ["store"],
            "landing.producer: must be 'replicate', 'dms', 'debezium' or 'files'",
        ),
        (("path: landing", "path: landng"), ["store"], "landng does not exist"),
        (("storage:", "storge:"), ["store"], "storge: is not a setting; did you mean storage?"),
        (("path: storage", "path: landing/out"), ["store"], "overlaps the landing zone"),
        (None, ["store", "--tables", "order"], "No table matches order; did you mean orders?"),
        (
            None,
            ["store", "--set", "defaults.format=parquet"],
            "--set defaults.format: parquet is a Hive format, which needs storage.database",
        ),
        (
            None,
            ["store", "--set", "paralel_tables=2"],
            "--set paralel_tables: is not a setting; did you mean parallel_tables?",
        ),
        (None, ["land"], "land needs a source in the project file"),
    ],
)
def test_a_new_users_mistakes_are_named(dry_zone, ask, change, arguments, message):
    dry_zone.configure("files").land("orders/1.csv", "id\n1\n")
    dry_zone.config.write_text(dry_zone.config.read_text().replace(*change or ("", "")))
    code, said = ask(*arguments)
    assert (code, message in said) == (2, True), said
