"""The reference batches beside Hudi, which needs Spark 3.5 and a session of its own."""

import tempfile
from pathlib import Path
from statistics import median

from contenders import Lakestow
from lakestow.config.models import Project
from lakestow.jobs.query import session
from peers import Hudi
from timing import race, show_patterns
from workload import base_rows

ROWS, WARM_UP, BATCHES = 5_000_000, 2, 3
SETTINGS = {
    "spark.jars.packages": "org.apache.hudi:hudi-spark3.5-bundle_2.12:1.0.2",
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.driver.memory": "4g",
}


def main():
    project = {"project": "bench", "landing": {"path": "/", "producer": "files"}, "storage": {"path": "/"}}
    with tempfile.TemporaryDirectory() as name, session(Project.model_validate(project | {"spark": SETTINGS})) as spark:
        folder, seconds = Path(name), {}
        base_rows(spark, ROWS).write.parquet(str(folder / "base"))
        for pattern in ("recent", "uniform"):
            work = folder / pattern
            contenders = {"hudi": Hudi(spark, work / "hudi"), "lakestow": Lakestow(spark, work / "lakestow")}
            times = race(spark, contenders, folder, work, ROWS, WARM_UP + BATCHES, pattern)
            seconds[pattern] = {name: median(each[WARM_UP:]) for name, each in times.items()}
    show_patterns("Beside Hudi, on Spark 3.5; median seconds a batch", seconds)


if __name__ == "__main__":
    main()
