"""A Spark Connect server on loopback, whose sessions take only the settings that Databricks serverless does."""

import os
import subprocess
from contextlib import contextmanager

import pyspark

from databases import free_port, wait_for
from lakestow.jobs.spark_settings import DELTA_SETTINGS, SMALL_WORK, local_settings
from lakestow.versions import avro_package, delta_package
from zones import BIN, ROOT

SERVERLESS = {
    *("spark.sql.shuffle.partitions", "spark.sql.session.timeZone", "spark.sql.ansi.enabled"),
    *("spark.sql.files.maxPartitionBytes", "spark.sql.legacy.timeParserPolicy", "spark.databricks.execution.timeout"),
}


@contextmanager
def connect_session(folder):
    from pyspark.sql.connect.conf import RuntimeConf

    port, log = free_port(), folder / "connect.log"
    settings = (
        DELTA_SETTINGS
        | local_settings()
        | SMALL_WORK
        | {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.connect.grpc.binding.port": port}
    )
    settings |= {
        "spark.jars.ivySettings": ROOT / "lib/lakestow/ivysettings.xml",
        "spark.sql.warehouse.dir": folder,
        "spark.sql.session.timeZone": "Asia/Kathmandu",
    }
    settings |= {
        "spark.sql.ansi.enabled": "false",
        "spark.driver.memory": "2g",
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": "2",
    }
    command = [BIN / "spark-submit", "--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    command += ["--packages", f"{delta_package(pyspark.__version__)},{avro_package(pyspark.__version__)}"]
    command += [part for key, value in settings.items() for part in ("--conf", f"{key}={value}")]
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PATH": f"{BIN}:{os.environ['PATH']}"}
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, "spark-internal"], stdout=output, stderr=output, env=environment, cwd=folder
        )
    setting, used = RuntimeConf.set, set()
    RuntimeConf.set = lambda conf, key, value: (used.add(key), setting(conf, key, value))[1]
    try:
        wait_for(lambda: "server started" in log.read_text() or server.poll() is not None, 180)
        spark = pyspark.sql.SparkSession.builder.remote(f"sc://127.0.0.1:{port}").getOrCreate()
        yield spark
        spark.stop()  # before its server, or it waits for that
    finally:
        RuntimeConf.set = setting
        server.terminate()
        server.wait()
    assert used <= SERVERLESS
