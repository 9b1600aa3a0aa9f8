"""Which Delta and which Java go with each Spark."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from lakestow.errors import LakestowError

DEFAULT_SPARK = "4.3.0"
OLDEST_PYTHON = "3.11"  # that of EMR 7 and of Databricks' long-term runtimes
_PAIR = f"pip install pyspark=={DEFAULT_SPARK} delta-spark==4.5.0"
INSTALL = f'{_PAIR}, or in a checkout pip install ".[local]"'


@dataclass(frozen=True)
class _SparkLine:
    delta: str
    javas: str  # the long-term releases that it is made for
    oldest_java: int = 17
    newest_java: int | None = None


# Before Spark 4.2, its Hadoop calls Subject.getSubject, which Java refuses from 23 on.
_LINES = {
    "3.5": _SparkLine("io.delta:delta-spark_2.12:3.3.3", "17", oldest_java=8, newest_java=22),
    "4.0": _SparkLine("io.delta:delta-spark_2.13:4.0.1", "17 or 21", newest_java=22),
    "4.1": _SparkLine("io.delta:delta-spark_4.1_2.13:4.4.1", "17 or 21", newest_java=22),
    "4.2": _SparkLine("io.delta:delta-spark_4.2_2.13:4.4.1", "17, 21 or 25"),
    "4.3": _SparkLine("io.delta:delta-spark_4.3_2.13:4.5.0", "17, 21 or 25"),
}
_WITHOUT_DELTA = re.compile(r"3\.5\.[012]\b|4\.2\.[1-9]")
_DELTA_JAR = re.compile(r"delta-(?:spark|core)(?:_(\d\.\d))?_(2\.1\d)[-:](\d+)\.(\d+)")


def delta_package(spark_version: str) -> str:
    """The Maven coordinates of the Delta that goes with a Spark."""
    return _line(spark_version).delta


def avro_package(spark_version: str) -> str:
    return f"org.apache.spark:spark-avro_{'2.12' if spark_version.startswith('3.') else '2.13'}:{spark_version}"


def javas_for(spark_version: str) -> str:
    """The Java releases that a Spark is made for, in words."""
    return f"Java {_line(spark_version).javas}"


def check_java(spark_version: str, java: int) -> None:
    """Refuses a Java release on which a Spark does not start."""
    line = _line(spark_version)
    refusal = (
        f"Spark {spark_version} does not run on Java {java}. "
        f"Install {javas_for(spark_version)} and point JAVA_HOME at it"
    )
    if java < line.oldest_java:
        raise LakestowError(f"{refusal}.")
    if line.newest_java and java > line.newest_java:
        raise LakestowError(f"{refusal}, or keep this Java and run {_PAIR}.")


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


def _line(spark_version: str) -> _SparkLine:
    line = ".".join(spark_version.split(".")[:2])
    if line not in _LINES or _WITHOUT_DELTA.match(spark_version):
        raise LakestowError(f"Spark {spark_version} has no matching Delta. Install a pair that works: {INSTALL}.")
    return _LINES[line]
