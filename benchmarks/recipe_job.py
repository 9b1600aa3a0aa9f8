"""A hand-written job, as a process of its own: stock or tuned, a batch file, and the tables to merge it into."""

import sys
from concurrent.futures import ThreadPoolExecutor

from pyspark.sql import SparkSession

from peers import STOCK, TUNED, merge

if __name__ == "__main__":
    way, *paths = sys.argv[1:]
    spark = SparkSession.builder.config(
        map=STOCK if way == "stock" else TUNED | {"spark.ui.enabled": "false"}
    ).getOrCreate()
    with ThreadPoolExecutor(1 if way == "stock" else 3) as pool:
        list(pool.map(lambda table: merge(f"delta.`{table}`", spark.read.parquet(paths[0])), paths[1:]))
    spark.stop()
