"""Spark and Delta only work in pairs."""

from lakestow.errors import LakestowError

INSTALL = 'pip install pyspark==4.1.1 delta-spark==4.4.1, or in a checkout pip install ".[local]"'

_DELTA = {
    "3.5": "io.delta:delta-spark_2.12:3.3.3",
    "4.0": "io.delta:delta-spark_2.13:4.0.1",
    "4.1": "io.delta:delta-spark_4.1_2.13:4.4.1",
    "4.2": "io.delta:delta-spark_4.2_2.13:4.4.1",
}


def delta_package(spark_version: str) -> str:
    """The Maven coordinates of the Delta that goes with a Spark."""
    line = ".".join(spark_version.split(".")[:2])
    if line not in _DELTA:
        raise LakestowError(f"Spark {spark_version} has no matching Delta. Install a pair that works: {INSTALL}.")
    return _DELTA[line]


def avro_package(spark_version: str) -> str:
    return f"org.apache.spark:spark-avro_{'2.12' if spark_version.startswith('3.') else '2.13'}:{spark_version}"
