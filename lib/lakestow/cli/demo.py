"""`lakestow demo`: a small Replicate landing zone, stored, changed and stored again."""

import json
from pathlib import Path

import yaml

from lakestow.cli import render
from lakestow.config.loader import load_project
from lakestow.config.models import Project
from lakestow.errors import LakestowError
from lakestow.jobs.query import query, session
from lakestow.jobs.store import store

_PROJECT = """\
project: demo
landing:
  path: landing
  producer: replicate
storage:
  path: storage
sensitive_columns: [orders.card]
"""
_HEADERS = [
    ("header__change_seq", "STRING"),
    ("header__change_oper", "STRING"),
    ("header__timestamp", "DATETIME"),
]
_COLUMNS = [("id", "INT4"), ("item", "STRING"), ("amount", "NUMERIC"), ("note", "STRING"), ("card", "STRING")]
_LOAD = [
    '1,"kettle",24.90,,"0000-0001"',
    '2,"teapot, blue",18.00,"","0000-0002"',
    '3,"cups",9.50,"gift","0000-0003"',
]
_CHANGES = [
    (2, "U", '1,"kettle",19.90,"two\nlines","0000-0001"'),
    (3, "D", "3,,,,"),
    (4, "I", '4,"tray",12.25,"fragile","0000-0004"'),
]
_LATE = [(1, "U", '3,"cups",8.00,"older than its delete","0000-0003"')]


def demo(folder: Path) -> bool:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise LakestowError(f"{folder} is not empty. Name a new folder: lakestow demo DIR.")
    render.say("Starting Spark. The first start downloads Delta's jars.")
    # Nothing is written until Spark runs, so that the same command works once it is installed.
    with session(Project.model_validate(yaml.safe_load(_PROJECT)), small=True) as spark:
        _land(folder / "landing/SHOP.ORDERS/LOAD00000001", _COLUMNS, _LOAD)
        (folder / "lakestow.yaml").write_text(_PROJECT, encoding="utf-8")
        project = load_project(folder / "lakestow.yaml")

        def step(title: str) -> bool:
            render.say(f"\n{title}", "bold", stderr=False)
            with render.progress() as progress:
                result = store(project, spark=spark, progress=progress)
            render.show_run(result)
            render.show_problems(result)
            if result.ok:
                print()
                render.show_answer(query(project, "SELECT id, item, amount, note FROM orders ORDER BY id", spark))
            return result.ok

        ok = step("A full load has landed. The card column is sensitive, and is stored nowhere.")
        _land_changes(folder, "20270102-081500000", _CHANGES)
        ok = ok and step("Changes have landed: 1 is updated, 3 deleted and 4 inserted.")
        _land_changes(folder, "20270102-081400000", _LATE)
        ok = ok and step("An old update of 3 has landed late. The row stays deleted.")
    render.say(f'\nNext: cd {folder}, then lakestow status or lakestow sql "SELECT * FROM orders".', stderr=False)
    return ok


def _land_changes(folder: Path, name: str, changes: list[tuple[int, str, str]]) -> None:
    rows = [f"2027010208100000{number:019d},{op},2027-01-02 08:10:0{number},{row}" for number, op, row in changes]
    _land(folder / "landing/SHOP.ORDERS__ct" / name, _HEADERS + _COLUMNS, rows)


def _land(stem: Path, columns: list[tuple[str, str]], rows: list[str]) -> None:
    described = [
        {
            "ordinal": number,
            "name": name,
            "type": kind,
            "precision": 12,
            "scale": 2,
            "primaryKeyPos": int(name == "id"),
        }
        for number, (name, kind) in enumerate(columns, start=1)
    ]
    dfm = {"fileInfo": {"recordCount": len(rows)}, "dataInfo": {"columns": described}}
    stem.parent.mkdir(parents=True, exist_ok=True)
    stem.with_suffix(".csv").write_text("".join(f"{row}\n" for row in rows), encoding="utf-8")
    stem.with_suffix(".dfm").write_text(json.dumps(dfm, indent=2), encoding="utf-8")
