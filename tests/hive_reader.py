"""Hive 2.3 itself, in a JVM of its own: the second reader of Hive tables."""

import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pyspark
from py4j.java_gateway import GatewayParameters, JavaGateway

from zones import ROOT

SPARK_JARS = Path(pyspark.__file__).parent / "jars"
OPENED = ["java.lang", "java.net", "java.nio", "java.util", "java.util.concurrent.atomic", "sun.nio.ch"]


def fetch(group, artifact, version):
    """One jar from Maven Central, by the Ivy that comes with Spark."""
    folder = ROOT / "build/jars"
    jar = folder / f"{artifact}-{version}.jar"
    if not jar.exists():
        command = ["java", "-jar", next(SPARK_JARS.glob("ivy-*.jar")), "-notransitive", "-confs", "master"]
        command += ["-settings", ROOT / "lib/lakestow/ivysettings.xml", "-dependency", group, artifact, version]
        subprocess.run(
            [*command, "-retrieve", f"{folder}/[artifact]-[revision].[ext]"], check=True, capture_output=True
        )
    return jar


class Hive:
    def __init__(self, jvm, metastore, scratch):
        self.jvm = jvm
        conf = jvm.org.apache.hadoop.hive.conf.HiveConf()
        for key, value in {
            "javax.jdo.option.ConnectionURL": f"jdbc:derby:{metastore}",
            "hive.metastore.schema.verification": "false",
            "hive.cbo.enable": "false",
            "hive.fetch.task.conversion": "more",
            "hive.exec.scratchdir": f"{scratch}/scratch",
            "hive.exec.local.scratchdir": f"{scratch}/local",
            "hive.downloaded.resources.dir": f"{scratch}/resources",
            "hive.exec.mode.local.auto": "false",
            "hive.exec.submitviachild": "false",
            "mapreduce.framework.name": "local",
            "hadoop.tmp.dir": f"{scratch}/hadoop",
            "datanucleus.schema.autoCreateAll": "true",
        }.items():
            conf.set(key, value)
        jvm.org.apache.hadoop.hive.ql.session.SessionState.start(conf)
        self.driver = jvm.org.apache.hadoop.hive.ql.Driver(conf)
        self.driver.setMaxRows(100_000)

    def run(self, statement):
        """The result's rows, as lists of text."""
        response = self.driver.run(statement)
        assert response.getResponseCode() == 0, f"{statement}: {response.getErrorMessage()}"
        lines = self.jvm.java.util.ArrayList()
        self.driver.getResults(lines)
        return [line.split("\t") for line in lines]


@contextmanager
def hive(metastore, scratch):
    # Hive's own jar comes first: it holds the ORC and Parquet readers of its day, which Spark replaces.
    jars = [fetch("org.apache.hive", "hive-exec", "2.3.10"), f"{SPARK_JARS}/*"]
    options = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED]
    options += ["-Duser.timezone=UTC", "-Dfile.encoding=UTF-8", "-XX:TieredStopAtLevel=1", "-Xmx1g"]
    with (scratch / "hive.log").open("w") as log:
        command = ["java", *options, "-cp", ":".join(map(str, jars)), "py4j.GatewayServer", "--die-on-broken-pipe", "0"]
        process = subprocess.Popen(command, cwd=scratch, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
    gateway = JavaGateway(gateway_parameters=GatewayParameters(port=int(process.stdout.readline())))
    threading.Thread(
        target=process.stdout.read, daemon=True
    ).start()  # Parquet logs there, and a full pipe would stop it
    try:
        yield Hive(gateway.jvm, metastore, scratch)
    finally:
        gateway.close()
        gateway._gateway_client.is_connected = False  # or it would go on releasing objects
        process.kill()
        process.wait()
        process.stdin.close()
