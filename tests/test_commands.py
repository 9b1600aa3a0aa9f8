"""The commands, as users run them."""

import json
import os
from decimal import Decimal

import pyspark
import pytest

from lakestow.cli.main import main
from lakestow.versions import delta_package
from zones import BIN, ROOT, Zone, bag, command


def test_demo_status_and_sql(tmp_path, spark, capsys):
    main(["demo", str(tmp_path / "demo")])
    assert Zone(tmp_path / "demo", spark).rows("orders") == bag(
        (1, "kettle", Decimal("19.90"), "two\nlines"),
        (2, "teapot, blue", Decimal("18.00"), ""),
        (4, "tray", Decimal("12.25"), "fragile"),
    )
    capsys.readouterr()

    def answer(*arguments):
        main([*arguments, "--json", "-c", str(tmp_path / "demo/lakestow.yaml")])
        return json.loads(capsys.readouterr().out)

    assert [(t["name"], t["state"], t["stored_files"]) for t in answer("status")["tables"]] == [
        ("orders", "Completed", 3)
    ]
    assert answer(
        "sql", "SELECT amount, stow_changed_at at, X'00ff' b, array(DATE'0001-01-01') d FROM Orders WHERE id = 1"
    ) == [{"amount": "19.90", "at": "2027-01-02T08:10:02.000000Z", "b": "00ff", "d": ["0001-01-01"]}]
    for statement, message in [
        ("SELECT * FROM order", "The tables are: orders"),
        ("BEGIN UPDATE orders SET id = 1; END", "only reads"),
    ]:
        with pytest.raises(SystemExit, match="1"):
            answer("sql", statement)
        assert message in capsys.readouterr().err


def test_store_in_a_process_of_its_own_prints_only_its_result(dry_zone):
    dry_zone.configure("files", defaults={"columns": {"id": "int"}})
    dry_zone.land("good/1.csv", "id\n1\n")
    dry_zone.land("bad/1.csv", "id\n[red]x\n")
    done = command(BIN / "lakestow", "store", "--json", cwd=dry_zone.folder)
    assert done.returncode == 1
    assert [(t["name"], t["state"]) for t in json.loads(done.stdout)["tables"]] == [
        ("bad", "Error"),
        ("good", "Completed"),
    ]
    assert 'bad: bad/1.csv, row 2, column id: "[red]x" is not an int.' in done.stderr
    assert [line for line in done.stderr.splitlines() if not line.startswith(("good: ", "bad: ", "Log: "))] == []
    assert dry_zone.rows("good") == bag((1,))


@pytest.mark.slow
def test_spark_submit(dry_zone):
    dry_zone.configure("files").land("t/1.csv", "id\n1\n")
    ivy = f"spark.jars.ivySettings={ROOT}/lib/lakestow/ivysettings.xml"
    options = ["--packages", delta_package(pyspark.__version__), "--conf", ivy]
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    done = command(
        BIN / "spark-submit",
        *options,
        ROOT / "jobs/store.py",
        cwd=dry_zone.folder,
        PATH=path,
        SPARK_LOCAL_IP="127.0.0.1",
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert dry_zone.rows("t") == bag(("1",))


def test_a_missing_java_gets_one_line_and_an_idle_run_needs_none(dry_zone):
    dry_zone.configure("files")
    assert command(BIN / "lakestow", "store", cwd=dry_zone.folder, JAVA_HOME="/missing").returncode == 0
    dry_zone.land("t/1.csv", "id\n1\n")
    done = command(BIN / "lakestow", "store", cwd=dry_zone.folder, JAVA_HOME="/missing")
    assert (done.returncode, ["Install Java 17" in line for line in done.stderr.splitlines()]) == (1, [True])


def test_a_java_that_is_too_old_is_refused_before_spark_starts(dry_zone):
    java = dry_zone.land("../java/bin/java", """#!/bin/sh\necho 'openjdk version "1.7.0_80"' >&2\n""")
    java.chmod(0o755)
    dry_zone.configure("files").land("t/1.csv", "id\n1\n")
    done = command(BIN / "lakestow", "store", cwd=dry_zone.folder, JAVA_HOME=str(java.parent.parent))
    assert (done.returncode, "does not run on Java 7. Install Java 17" in done.stderr) == (1, True)


@pytest.mark.parametrize("arguments", [["store", "-c", "missing.yaml"], ["store", "--tables", "none"], ["nonsense"]])
def test_wrong_usage_exits_with_2(dry_zone, monkeypatch, arguments):
    monkeypatch.chdir(dry_zone.configure("files").folder)
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
