"""Spark and Delta only work in pairs."""

import re
from collections.abc import Iterable

from lakestow.errors import LakestowError

INSTALL = 'pip install pyspark==4.1.1 delta-spark==4.4.1, or in a checkout pip install ".[local]"'

_DELTA = {
    "3.5": "io.delta:delta-spark_2.12:3.3.3",
    "4.0": "io.delta:delta-spark_2.13:4.0.1",
    "4.1": "io.delta:delta-spark_4.1_2.13:4.4.1",
    "4.2": "io.delta:delta-spark_4.2_2.13:4.4.1",
}
_WITHOUT_DELTA = re.compile(r"3\.5\.[012]\b|4\.2\.[1-9]")
_DELTA_JAR = re.compile(r"delta-(?:spark|core)(?:_(\d\.\d))?_(2\.1\d)[-:](\d+)\.(\d+)")


def delta_package(spark_version: str) -> str:
    """The Maven coordinates of the Delta that goes with a Spark."""
    line = ".".join(spark_version.split(".")[:2])
    if line not in _DELTA or _WITHOUT_DELTA.match(spark_version):
        raise LakestowError(f"Spark {spark_version} has no matching Delta. Install a pair that works: {INSTALL}.")
    return _DELTA[line]


def check_pair(spark_version: str, jars: Iterable[str]) -> None:
    """Refuses the Delta among some jars, if it was built for another Spark."""
    for found in filter(None, map(_DELTA_JAR.search, jars)):
        delta = (int(found[3]), int(found[4]))
        line = found[1] or (
            "4.1" if delta >= (4, 1) else "4.0" if delta == (4, 0) else "3.5" if delta >= (3, 2) else ""
        )
        if not line or not spark_version.startswith(f"{line}."):
            wanted = delta_package(spark_version)
            raise LakestowError(f"{found[0]} does not work with Spark {spark_version}. Use --packages {wanted}.")


def avro_package(spark_version: str) -> str:
    return f"org.apache.spark:spark-avro_{'2.12' if spark_version.startswith('3.') else '2.13'}:{spark_version}"
