"""Ten times the usual rows, files, tables and columns; and `verify` beside the load that it checks."""

import shutil

import yaml

from lakestow import api
from timing import timed
from workload import base_rows


def run(spark, folder, rows, batches):
    usual = {"rows": rows // 20, "files": 100, "tables": 2, "columns": 30}
    print("\nA full load from Parquet, then verify; seconds\n")
    print(
        "| Grows | Usual | Load | Ten times | Load | Ratio | verify, ten times | Over its load |\n" + "|---" * 8 + "|"
    )
    _load(spark, folder, rows=1000)  # warms the JVM
    for what, size in usual.items():
        (small, _), (large, verifying) = (_load(spark, folder, **{what: size * times}) for times in (1, 10))
        cells = [what, f"{size:,}", f"{small:.1f}", f"{10 * size:,}", f"{large:.1f}", f"{large / small:.1f}x"]
        print(f"| {' | '.join(cells)} | {verifying:.1f} | {verifying / large:.2f}x |", flush=True)


def _load(spark, folder, rows=10_000, files=4, tables=1, columns=12):
    source = base_rows(spark, rows, files=min(files, 4))
    source = source.selectExpr("*", *(f"id + {number} AS c{number}" for number in range(columns - 12)))
    source.write.option("maxRecordsPerFile", rows // files).parquet(str(folder / "parts"))
    for table in range(tables):
        (folder / f"landing/S/t{table}").mkdir(parents=True)
        for number, part in enumerate(sorted((folder / "parts").glob("part-*"))):
            (folder / f"landing/S/t{table}/LOAD{number:08X}.parquet").hardlink_to(part)
    settings = {"project": "bench", "landing": {"path": "landing", "producer": "dms"}, "storage": {"path": "storage"}}
    (folder / "lakestow.yaml").write_text(yaml.safe_dump(settings | {"defaults": {"keys": ["id"]}}))
    project, found = api.load_project(folder / "lakestow.yaml"), []
    seconds = timed(api.store, project, spark), timed(lambda: found.extend(api.verify(project, spark).tables))
    if [(table.state, table.rows) for table in found] != [("Same", rows)] * tables:
        raise SystemExit(f"The tables are wrong, so the times mean nothing: {found}")
    for name in ("parts", "landing", "storage"):
        shutil.rmtree(folder / name)
    return seconds
