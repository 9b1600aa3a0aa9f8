"""Real HDFS, YARN, standalone and S3 servers, all on loopback."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from databases import free_port, wait_for
from hive_reader import OPENED, SPARK_JARS, fetch
from zones import BIN

HOST = "127.0.0.1"
JAVA = [
    "java",
    "-Xmx512m",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    *(f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in OPENED),
]
ENVIRONMENT = {
    "JAVA_HOME": os.environ.get("JAVA_HOME") or str(Path(shutil.which("java") or "").resolve().parent.parent),
    "SPARK_HOME": str(SPARK_JARS.parent),
    "SPARK_LOCAL_IP": HOST,
    "AWS_EC2_METADATA_DISABLED": "true",
}


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def daemon(command, log, port):
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, cwd=log.parent, env=os.environ | ENVIRONMENT)
    try:
        wait_for(lambda: listens(port) or process.poll() is not None, 120)
        assert process.poll() is None, log.read_text()[-3000:]
        yield
    finally:
        process.kill()
        process.wait()


def write_site(path, settings):
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        "<configuration>"
        + "".join(f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items())
        + "</configuration>"
    )


def hadoop(folder, name):
    """The daemons are in the jar that Hadoop publishes for tests, which goes with Spark's own client."""
    version = next(SPARK_JARS.glob("hadoop-client-api-*")).stem.rpartition("-")[2]
    wanted = (
        "hadoop-client-*",
        "slf4j-api*",
        "log4j-*",
        "jcl-over*",
        "leveldbjni*",
        "snappy-java*",
        "bc*",
        "commons-logging*",
        "jakarta.*",
        "jaxb*",
    )
    jars = [
        fetch("org.apache.hadoop", "hadoop-client-minicluster", version),
        *(jar for each in wanted for jar in SPARK_JARS.glob(each)),
    ]
    jars += [
        fetch("javax.xml.bind", "jaxb-api", "2.2.11"),
        fetch("org.bouncycastle", "bcprov-jdk18on", "1.78.1"),
        fetch("org.bouncycastle", "bcpkix-jdk18on", "1.78.1"),
        fetch("org.bouncycastle", "bcutil-jdk18on", "1.78.1"),
    ]
    return [*JAVA, "-cp", ":".join(map(str, [folder / "conf", *jars])), f"org.apache.hadoop.{name}"]


@contextmanager
def hdfs(folder):
    port, data_port = free_port(), free_port()
    write_site(folder / "conf/core-site.xml", {"fs.defaultFS": f"hdfs://{HOST}:{port}", "hadoop.tmp.dir": folder})
    any_port = dict.fromkeys(
        ("dfs.namenode.http-address", "dfs.datanode.address", "dfs.datanode.http.address"), f"{HOST}:0"
    )
    write_site(
        folder / "conf/hdfs-site.xml",
        any_port
        | {"dfs.datanode.ipc.address": f"{HOST}:{data_port}", "dfs.datanode.hostname": HOST, "dfs.replication": 1},
    )
    for name in ("hdfs", "datanode", "static"):
        (folder / "conf/webapps" / name).mkdir(parents=True)
    name_node = hadoop(folder, "hdfs.server.namenode.NameNode")
    subprocess.run([*name_node, "-format"], check=True, capture_output=True)
    with (
        daemon(name_node, folder / "name.log", port),
        daemon(hadoop(folder, "hdfs.server.datanode.DataNode"), folder / "data.log", data_port),
    ):
        yield f"hdfs://{HOST}:{port}"


@contextmanager
def yarn(folder):
    """Beside an HDFS in the same folder. Gives the folder of its settings."""
    manager = ("address", "scheduler.address", "resource-tracker.address", "admin.address", "webapp.address")
    names = [f"resourcemanager.{name}" for name in manager] + [
        f"nodemanager.{name}" for name in ("address", "localizer.address", "webapp.address")
    ]
    ports = {name: free_port() for name in names}
    settings = {f"yarn.{name}": f"{HOST}:{port}" for name, port in ports.items()} | {
        "yarn.nodemanager.vmem-check-enabled": "false"
    }
    settings |= {
        "yarn.nodemanager.log-dirs": folder / "containers",
        "yarn.nodemanager.disk-health-checker.enable": "false",
        "yarn.webapp.ui2.enable": "false",
    }
    write_site(folder / "conf/yarn-site.xml", settings)
    queues = {"root.queues": "etl", "root.etl.capacity": 100, "maximum-am-resource-percent": 1}
    write_site(
        folder / "conf/capacity-scheduler.xml",
        {f"yarn.scheduler.capacity.{key}": value for key, value in queues.items()},
    )
    with (
        daemon(
            hadoop(folder, "yarn.server.resourcemanager.ResourceManager"),
            folder / "manager.log",
            ports["resourcemanager.address"],
        ),
        daemon(
            hadoop(folder, "yarn.server.nodemanager.NodeManager"), folder / "node.log", ports["nodemanager.address"]
        ),
    ):
        yield folder / "conf"


@contextmanager
def standalone(folder):
    port, worker_port = free_port(), free_port()
    url, start = f"spark://{HOST}:{port}", [BIN / "spark-class"]
    with ExitStack() as stack:
        master = ["org.apache.spark.deploy.master.Master", "--host", HOST, "--port", str(port), "--webui-port", "0"]
        (folder / "master.conf").write_text("spark.master.rest.enabled false\n")
        stack.enter_context(
            daemon([*start, *master, "--properties-file", folder / "master.conf"], folder / "master.log", port)
        )
        worker = [
            "org.apache.spark.deploy.worker.Worker",
            "--host",
            HOST,
            "--port",
            str(worker_port),
            "--webui-port",
            "0",
            "-d",
            folder / "work",
            url,
        ]
        stack.enter_context(daemon([*start, *worker], folder / "worker.log", worker_port))
        yield url


@contextmanager
def s3(folder):
    """Gives Spark's settings for it. The bucket is made by the first write."""
    if not (weed := shutil.which("weed")):
        pytest.skip("SeaweedFS is not installed (conda-forge's package seaweedfs)")
    (folder / "s3.json").write_text(
        json.dumps(
            {
                "identities": [
                    {
                        "name": "test",
                        "credentials": [{"accessKey": "test", "secretKey": "test"}],
                        "actions": ["Admin", "Read", "Write", "List"],
                    }
                ]
            }
        )
    )
    ports = {
        f"{name}.port{kind}": free_port() for name in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    options = [
        f"-dir={folder}",
        f"-ip={HOST}",
        f"-ip.bind={HOST}",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=30",
        "-s3",
        f"-s3.config={folder}/s3.json",
    ]
    with daemon(
        [weed, "server", *options, *(f"-{name}={port}" for name, port in ports.items())],
        folder / "weed.log",
        ports["s3.port"],
    ):
        master = f"-master={HOST}:{ports['master.port']}.{ports['master.port.grpc']}"
        subprocess.run(
            [weed, "shell", master],
            input="s3.bucket.create -name lake\n",
            text=True,
            check=True,
            capture_output=True,
            timeout=60,
        )
        settings = {
            "endpoint": f"http://{HOST}:{ports['s3.port']}",
            "endpoint.region": "us-east-1",
            "path.style.access": "true",
            "access.key": "test",
            "secret.key": "test",
        }
        settings["aws.credentials.provider"] = "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"
        yield {f"spark.hadoop.fs.s3a.{key}": value for key, value in settings.items()}
