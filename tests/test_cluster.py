"""lakestow on real cluster software. `make test-cluster` runs these."""

import json
import os
import shlex
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

import clusters
from clusters import ENVIRONMENT, JAVA, SPARK_JARS
from databases import wait_for
from lakestow import jvm
from lakestow.files import files_at, read_bytes
from lakestow.jobs.spark_settings import SMALL_WORK
from zones import BIN, ROOT, bag, command

pytestmark = [pytest.mark.cluster, pytest.mark.long]
TABLE = {"keys": ["id"], "columns": {"id": "int", "day": "date"}, "op_column": "op"}
FIRST, SECOND = (
    "op,id,v,day\nI,1,a,2027-01-01\nI,2,b,2027-01-02\n",
    'op,id,v,day\nU,1,"x\ny",2027-01-02\nD,2,,\nI,3,,2027-01-03\n',
)
EXPECTED = [{"id": 1, "v": "x\ny"}, {"id": 3, "v": None}]


@pytest.fixture(scope="module")
def hadoop_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("hadoop")


@pytest.fixture(scope="module")
def hdfs(hadoop_folder):
    jvm.prepare({}, ["s3a:"])  # this process has one JVM for both
    with clusters.hdfs(hadoop_folder) as url:
        yield url, {"spark.hadoop.dfs.replication": "1"}


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with clusters.s3(tmp_path_factory.mktemp("s3")) as settings:
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        jvm.prepare(settings, ["s3a:"])
        files_at("s3a://lake")
        yield "s3a://lake", settings


@pytest.fixture(params=["hdfs", "s3"])
def remote(request):
    return request.getfixturevalue(request.param)


def put(path, text):
    files_at(path).write(path, text.encode())


def lakestow(*arguments, cwd):
    done = command(BIN / "lakestow", *arguments, "--json", cwd=cwd, **ENVIRONMENT)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_files_behave_as_local_ones_and_one_contender_wins(remote):
    root, files = f"{remote[0]}/files", files_at(remote[0])
    for name in ("a b/é%20;.csv", "a b/.hidden", "c"):
        files.write(f"{root}/{name}", b"old")
    files.write(f"{root}/c", bytes(range(256)) * 1000)
    assert {name: info.size for name, info in files.walk(root)} == {"a b/é%20;.csv": 3, "c": 256000}
    assert (files.children(root), files.children(f"{root}/none"), list(files.walk(f"{root}/none"))) == (
        ["a b", "c"],
        [],
        [],
    )
    assert (read_bytes(f"{root}/none"), files.info(root), files.is_exclusive) == (None, None, True)
    with files.open(f"{root}/c") as stream:
        assert (stream.seek(-2, 2), stream.read(9), stream.seek(1), stream.read(1)) == (255998, b"\xfe\xff", 1, b"\1")
    for turn in range(5):
        with ThreadPoolExecutor(8) as pool:
            won = list(
                pool.map(lambda number, turn=turn: files.create(f"{root}/lease/{turn}", bytes([number])), range(8))
            )
        assert (sum(won), read_bytes(f"{root}/lease/{turn}")) == (1, bytes([won.index(True)]))


def test_a_listing_costs_the_same_few_calls_however_many_files(remote, monkeypatch):
    root, files = f"{remote[0]}/many", files_at(remote[0])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: files.write(f"{root}/{number % 3}/{number}", b"x"), range(300)))
    client, calls = jvm.start()._gateway_client, []
    sending = client.send_command
    monkeypatch.setattr(client, "send_command", lambda text, **more: (calls.append(text[0]), sending(text, **more))[1])
    assert (len(dict(files.walk(root))), len([kind for kind in calls if kind != "m"]) < 30) == (300, True)


def test_delta_and_hive_tables_survive_a_kill_on_remote_storage(remote, tmp_path):
    root = f"{remote[0]}/zone"
    hive = TABLE | {"format": "textfile", "partition": {"column": "day", "length": "1d"}}
    project = {
        "project": "far",
        "landing": {"path": "landing", "producer": "files"},
        "storage": {"path": "storage"},
        "tables": {"d": TABLE, "h": hive},
    }
    # The state is remote too, so the metastore is named as a cluster's would be.
    project["storage"]["database"] = "far"
    project["spark"] = SMALL_WORK | {
        "spark.hadoop.javax.jdo.option.ConnectionURL": f"jdbc:derby:{tmp_path}/metastore;create=true"
    }
    put(f"{root}/lakestow.yaml", yaml.safe_dump(project))
    where = [
        "-c",
        f"{root}/lakestow.yaml",
        *(part for key, value in (remote[1] | SMALL_WORK).items() for part in ("--set", f"{key}={value}")),
    ]
    for table in "dh":
        put(f"{root}/landing/{table}/1.csv", FIRST)
    lakestow("store", *where, cwd=tmp_path)
    for table in "dh":
        put(f"{root}/landing/{table}/2.csv", SECOND)
    with (tmp_path / "killed.log").open("w") as log:
        process = subprocess.Popen(
            [BIN / "lakestow", "store", *where],
            cwd=tmp_path,
            stdout=log,
            stderr=log,
            env=os.environ | ENVIRONMENT,
            start_new_session=True,
        )
    try:
        wait_for(
            lambda: (
                len(
                    [
                        n
                        for n in files_at(root).children(f"{root}/storage/_lakestow/changes/h/0/_delta_log")
                        if n.endswith(".json")
                    ]
                )
                > 1
            ),
            300,
        )
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    assert [run["state"] for run in lakestow("status", *where, cwd=tmp_path)["runs"]] == ["Dead"]
    lakestow("run", *where, cwd=tmp_path)
    assert lakestow("sql", "SELECT id, v FROM d UNION ALL SELECT id, v FROM h ORDER BY id", *where, cwd=tmp_path) == [
        row for row in EXPECTED for _ in "dh"
    ]
    assert lakestow("compact", *where, "--tables", "d", cwd=tmp_path)["state"] == "Completed"


def submit(folder, *arguments, **environment):
    """With the Python that the archive is built for by default, which has no lakestow."""
    python = os.environ.get("FLOOR_PYTHON", "/usr/bin/python3.11")
    options = f"--conf spark.pyspark.python={python} --conf spark.jars.ivySettings={ROOT}/lib/lakestow/ivysettings.xml"
    clean = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")
    } | ENVIRONMENT
    done = subprocess.run(
        [folder / "submit.sh", *arguments],
        env=clean | {"SUBMIT_OPTIONS": options} | environment,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]


CLUSTER = SMALL_WORK | {
    "spark.sql.shuffle.partitions": "2",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.executor.instances": "1",
    "spark.ui.enabled": "false",
}


def test_the_deployed_folder_runs_on_a_standalone_cluster(dry_zone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("standalone")
    with clusters.standalone(folder) as url:
        dry_zone.configure("files", deploy={"master": url}, spark=CLUSTER, defaults={"max_batch_size": "1B"})
        lakestow("deploy", "spark-submit", cwd=dry_zone.folder)
        for number in range(2):
            dry_zone.land(f"t/{number}.csv", f"id\n{number}\n")
        submit(dry_zone.folder / "deploy/spark-submit", "store")
        submit(dry_zone.folder / "deploy/spark-submit", "compact", "--result", str(folder / "result.json"))
    assert json.loads((folder / "result.json").read_text())["tables"][0]["compaction"]["files_after"] == 1
    assert dry_zone.rows("t") == bag(("0",), ("1",))
    assert "Finished task" in "".join(path.read_text() for path in folder.glob("work/*/*/stderr"))


def test_the_deployed_folder_runs_on_yarn_in_cluster_mode(hdfs, hadoop_folder, tmp_path):
    root = f"{hdfs[0]}/yarn"
    spark = CLUSTER | {
        "spark.yarn.jars": f"local:{SPARK_JARS}/*",
        **dict.fromkeys(("spark.yarn.appMasterEnv.SPARK_LOCAL_IP", "spark.executorEnv.SPARK_LOCAL_IP"), "127.0.0.1"),
    }
    project = {
        "project": "far",
        "landing": {"path": f"{root}/landing", "producer": "files"},
        "storage": {"path": f"{root}/storage"},
    }
    project |= {"queue": "etl", "spark": spark, "defaults": {"max_batch_size": "1B", "computed": {"word": "'${WORD}'"}}}
    (tmp_path / "lakestow.yaml").write_text(yaml.safe_dump(project))
    lakestow("deploy", "spark-submit", cwd=tmp_path)
    for number in range(2):
        put(f"{root}/landing/t/{number}.csv", f"id\n{number}\n")
    with clusters.yarn(hadoop_folder) as settings:
        for job in ("store", "compact", "store"):  # the last has nothing to do, which YARN must not take for a failure
            submit(
                tmp_path / "deploy/spark-submit",
                job,
                "--result",
                f"{root}/{job}.json",
                HADOOP_CONF_DIR=str(settings),
                WORD="kept apart",
            )
    assert json.loads(read_bytes(f"{root}/compact.json"))["tables"][0]["compaction"]["files_after"] == 1
    (tmp_path / "WORD").write_text("kept apart\n")
    assert lakestow("sql", "SELECT id, word FROM t ORDER BY id", "--secrets", ".", cwd=tmp_path) == [
        {"id": each, "word": "kept apart"} for each in "01"
    ]


def test_two_projects_share_a_thrift_metastore(tmp_path):
    """It listens on every interface, so all of this happens in a network namespace."""
    if subprocess.run(["unshare", "-rn", "ip", "link", "set", "lo", "up"], capture_output=True).returncode:
        pytest.skip("unshare or ip cannot make a network namespace here")
    jvm.start()  # so that the jars have been fetched
    site = {
        "datanucleus.schema.autoCreateAll": "true",
        "hive.metastore.schema.verification": "false",
        "hive.async.log.enabled": "false",
    }
    clusters.write_site(
        tmp_path / "conf/hive-site.xml", site | {"hive.metastore.warehouse.dir": tmp_path / "warehouse"}
    )
    for name, format_name in [("one", "orc"), ("two", "delta")]:
        (tmp_path / name / "landing/t").mkdir(parents=True)
        (tmp_path / name / "landing/t/1.csv").write_text(FIRST)
        (tmp_path / name / "landing/t/2.csv").write_text(SECOND)
        storage = {"path": "storage", "database": name, "metastore": "thrift://127.0.0.1:9083"}
        project = {
            "project": name,
            "landing": {"path": "landing", "producer": "files"},
            "storage": storage,
            "defaults": TABLE | {"format": format_name},
            "spark": SMALL_WORK,
        }
        (tmp_path / name / "lakestow.yaml").write_text(yaml.safe_dump(project))
    server = shlex.join(
        [*JAVA, "-cp", f"conf:{SPARK_JARS}/*", "org.apache.hadoop.hive.metastore.HiveMetaStore", "-p", "9083"]
    )
    script = f"""set -e; ip link set lo up; hostname localhost; {server} >metastore.log 2>&1 & trap "kill $!" EXIT
        for _ in $(seq 120); do (: </dev/tcp/127.0.0.1/9083) 2>/dev/null && break; sleep 0.5; done
        {BIN}/lakestow store -c one/lakestow.yaml >&2; {BIN}/lakestow store -c two/lakestow.yaml >&2
        {BIN}/lakestow sql -c two/lakestow.yaml --json 'SELECT id, a.v FROM one.t a JOIN two.t b USING (id) WHERE a.v <=> b.v ORDER BY id'"""
    done = command("unshare", "-rnu", "bash", "-c", script, cwd=tmp_path, **ENVIRONMENT)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == EXPECTED
