"""Copying 30 PostgreSQL tables of mixed sizes: `land` beside a loop of spark.read.jdbc."""

import shutil
from statistics import median

import yaml

from databases import postgresql_server
from lakestow.config.loader import load_project
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.store import store
from timing import check_equal, timed
from workload import digest

_ROWS = """SELECT n::bigint AS id, (n * 7919::bigint) % 500000 AS customer,
    (ARRAY['new', 'paid', 'sent'])[n % 3 + 1] AS status,
    (n % 10000000 / 100.0)::numeric(12,2) AS amount, n % 50 AS quantity, n / 1000.0::float8 AS weight,
    n % 4 = 0 AS express, DATE '2024-01-01' + n / 5000 AS ordered_on,
    TIMESTAMPTZ '2024-01-01 00:00+00' + n * INTERVAL '1.000003 s' AS updated_at, 'C' || n % 60 AS country,
    left(md5(n::text), 16) AS reference, CASE WHEN n % 10 > 0 THEN 'note, ' || left(md5(n || 'x'), 24) END AS note"""


def run(spark, folder, rows, batches):
    sizes = [rows // 5] * 2 + [rows // 50] * 8 + [rows // 2500] * 20
    with postgresql_server() as server:
        tables = (
            f"CREATE TABLE t{n} AS {_ROWS} FROM generate_series(1, {size}) n; ALTER TABLE t{n} ADD PRIMARY KEY (id)"
            for n, size in enumerate(sizes)
        )
        source = server.make("bench", "; ".join(tables))
        server.run("VACUUM ANALYZE")
        settings = {"project": "bench", "source": source, "landing": {"path": "ours"}, "storage": {"path": "storage"}}
        (folder / "lakestow.yaml").write_text(yaml.safe_dump(settings))
        login = {"user": source["user"], "password": source["password"], "driver": "org.postgresql.Driver"}

        def ours():
            assert store(load_project(folder / "lakestow.yaml"), StoreOptions(lands=True, stores=False), spark).ok

        def loop():
            for number in range(len(sizes)):
                # Without a fetch size, the driver holds a whole table in memory.
                table = spark.read.jdbc(source["url"], f"bench.t{number}", properties=login | {"fetchsize": "10000"})
                table.write.parquet(str(folder / f"loop/t{number}"))

        seconds = {ours: [], loop: []}
        for turn in range(4):
            for way in [ours, loop] if turn % 2 == 0 else [loop, ours]:
                shutil.rmtree(folder / way.__name__, ignore_errors=True)
                seconds[way].append(timed(way))
        check_equal({name: digest(spark.read.parquet(f"{folder}/{name}")) for name in ("ours/*/*", "loop/*")})
    theirs, mine = (median(seconds[way][1:]) for way in (loop, ours))
    print(f"\nland: {sum(sizes):,} rows in 30 tables; seconds\n\n| Loop | lakestow | Ratio |\n|---|---|---|")
    print(f"| {theirs:.2f} | {mine:.2f} | {theirs / mine:.2f}x |", flush=True)
