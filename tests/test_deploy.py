"""The folders that `deploy` writes, and what keeps lakestow fit for Spark Connect. No Spark is started."""

import json
import re
import subprocess
import sys
import zipfile

import botocore.session
import pytest
import yaml
from botocore.validate import ParamValidator
from databricks.bundles.jobs import Job

from lakestow.config.loader import load_project
from lakestow.deploy.databricks import quartz
from lakestow.deploy.job import job_of
from lakestow.deploy.packaging import missing_on_target
from lakestow.deploy.targets import TARGETS, deploy
from lakestow.errors import LakestowError, SettingsError
from lakestow.versions import check_java, check_pair, delta_package
from zones import ROOT

EXAMPLES = ROOT / "conf/deploy"


def made(target, **overrides):
    job = job_of(str(EXAMPLES / f"{target}.yaml"), {key.replace("__", "."): value for key, value in overrides.items()})
    return TARGETS[target](job, f"/opt/{target}").files | {"lakestow.yaml": job.text}


@pytest.mark.parametrize("target", TARGETS)
def test_the_examples_are_what_the_generator_gives(target, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "hunter22")
    kept, files = {path.name: path.read_text() for path in (EXAMPLES / target).iterdir()}, made(target)
    assert kept == files, "run make format"
    assert "hunter22" not in "".join(files.values())
    assert (
        load_project(EXAMPLES / target / "lakestow.yaml").storage == load_project(EXAMPLES / f"{target}.yaml").storage
    )


@pytest.mark.parametrize(
    "overrides", [{}, {"deploy__node_type": "m6i.xlarge", "defaults__where": "region = '${REGION}'"}]
)
def test_databricks_accepts_its_job(overrides):
    (definition,) = yaml.safe_load(made("databricks", **overrides)["databricks.yml"])["resources"]["jobs"].values()
    job = Job.from_dict(definition)
    assert (job.max_concurrent_runs, job.schedule.quartz_cron_expression) == (1, "0 0 6 ? * MON,TUE,WED,THU,FRI")
    assert ("databricks:lakestow-sales" in job.tasks[0].python_wheel_task.parameters) == bool(overrides)


def wrong_choices(value, shape):
    """botocore's validator passes over these."""
    if shape.type_name == "structure":
        return [each for name, item in value.items() for each in wrong_choices(item, shape.members[name])]
    if shape.type_name == "list":
        return [each for item in value for each in wrong_choices(item, shape.member)]
    return [value] * (value not in shape.metadata.get("enum", [value]))


@pytest.mark.parametrize(
    ("service", "operation", "file", "added"),
    [
        ("emr", "RunJobFlow", "run-job-flow.json", {}),
        ("emr-serverless", "CreateApplication", "create-application.json", {"clientToken": "t"}),
        ("emr-serverless", "StartJobRun", "start-job-run.json", {"clientToken": "t", "applicationId": "a"}),
    ],
)
def test_aws_accepts_its_requests(service, operation, file, added):
    shape = botocore.session.get_session().get_service_model(service).operation_model(operation).input_shape
    request = json.loads(made(service)[file]) | added
    assert (ParamValidator().validate(request, shape).generate_report(), wrong_choices(request, shape)) == ("", [])


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("*/15 * * * *", "0 */15 * * * ?"),
        ("5 0 * * 0,6", "0 5 0 ? * SUN,SAT"),
        ("0 1-3 */10 jan *", "0 0 1,2,3 1,11,21,31 1 ?"),
        ("0 0 * * 5-7", "0 0 0 ? * SUN,FRI,SAT"),
    ],
)
def test_cron_becomes_quartz(cron, expected):
    assert quartz(cron) == expected


@pytest.mark.parametrize(
    ("target", "overrides", "message"),
    [
        ("spark-submit", {"source__password": "hunter22"}, "source.password would be written into the job"),
        ("emr", {"spark__hadoop__fs__s3a__secret__key": "hunter22"}, "would be written into the job"),
        (
            "spark-submit",
            {"spark__driver__extraJavaOptions": "-DtrustStorePassword=hunter22"},
            "spark.driver.extraJavaOptions would be",
        ),
        ("emr", {"landing__path": "s3a://KEY:hunter22@b/l"}, "landing.path would be written"),
        ("emr", {"source__jars": "pg.jar"}, "cannot reach .*pg.jar"),
        ("emr", {"deploy__release": "emr-6.9.0"}, "too old"),
        ("spark-submit", {"schedule": "61 * * * *"}, "'61' is not a minute"),
        (
            "spark-submit",
            {"deploy__master": "spark://host:7077", "deploy__mode": "cluster"},
            "only YARN and Kubernetes",
        ),
        ("spark-submit", {"deploy__master": "k8s://host"}, "Set deploy.image"),
        ("databricks", {"storage__database": "sales"}, "catalog.schema"),
        ("databricks", {"schedule": "0 0 1 * 1"}, "not both"),
        ("databricks", {"landing__text__encoding": "cp1252"}, "does not work over Spark Connect"),
        ("emr", {"landing__path": "landing"}, "The cluster cannot reach"),
    ],
)
def test_what_cannot_run_there_is_refused(target, overrides, message):
    with pytest.raises(LakestowError, match=message):
        made(target, **overrides)


@pytest.mark.parametrize("master", ["yarn", "k8s://https://host", "spark://host:7077"])
def test_the_script_passes_text_as_text_and_no_secret(tmp_path, master):
    odd = "a b'$(false)\"`c`"
    overrides = {"deploy.master": master, "deploy.image": "image", "deploy.upload_to": "s3a://b/up", "queue": odd}
    deploy(job_of(str(EXAMPLES / "spark-submit.yaml"), overrides), "spark-submit", tmp_path / "job", libraries=False)
    (tmp_path / "job/lakestow_libs").mkdir()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/spark-submit").write_text("#!/bin/sh\nprintf '%s\\n' \"$@\"\n")
    (tmp_path / "bin/spark-submit").chmod(0o755)
    environment = {"SPARK_HOME": str(tmp_path), "PATH": "/usr/bin:/bin", "SHOP_PASSWORD": "hunter22"}
    passed = subprocess.run(
        [tmp_path / "job/submit.sh", "store", "--tables", odd],
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    assert {f"spark.yarn.queue={odd}", "store.py", odd, master} <= set(passed.splitlines())
    assert ("hunter22" in passed, "SHOP_PASSWORD" in passed) == (False, not master.startswith("spark"))


def test_the_wheel_holds_the_entry_points_and_another_folder_is_left_alone(tmp_path):
    job = job_of(str(EXAMPLES / "databricks.yaml"), {})
    deploy(job, "databricks", tmp_path / "job")
    (wheel,) = (tmp_path / "job").glob("*.whl")
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--no-index",
            "--no-compile",
            "--target",
            tmp_path / "site",
            wheel,
        ],
        check=True,
        capture_output=True,
    )
    assert "run = lakestow.cli.main:run" in next((tmp_path / "site").glob("*/entry_points.txt")).read_text()
    assert "lakestow/monitor/report.html" in zipfile.ZipFile(wheel).namelist()
    with pytest.raises(SettingsError, match="deploy did not make it"):
        deploy(job, "databricks", tmp_path)


def test_a_pair_that_cannot_work_is_refused():
    for version in ("3.4.4", "3.5.1", "4.2.1", "5.0.0"):
        with pytest.raises(LakestowError, match=r"pip install pyspark==4\.3\.0"):
            delta_package(version)
    for version, jar in [
        ("4.1.1", "io.delta:delta-spark_2.12:3.3.3"),
        ("3.5.7", "/j/delta-core_2.12-2.4.0.jar"),
        ("4.2.0", "io.delta_delta-spark_4.1_2.13-4.4.1.jar"),
    ]:
        with pytest.raises(LakestowError, match=f"Use --packages {delta_package(version)}"):
            check_pair(version, [jar])
        check_pair(version, [delta_package(version), "delta-storage-4.4.1.jar"])


@pytest.mark.parametrize(
    ("spark", "java", "remedy"),
    [("4.1.1", 25, "Java 17 or 21 .* pyspark==4.3.0"), ("3.5.7", 25, "Java 17 "), ("4.3.0", 11, "Java 17, 21 or 25")],
)
def test_a_java_that_spark_cannot_use_is_refused(spark, java, remedy):
    with pytest.raises(LakestowError, match=f"does not run on Java {java}. Install {remedy}"):
        check_java(spark, java)
    check_java(spark, 17)


def test_the_archive_is_for_the_targets_python(tmp_path):
    assert "spark.pyspark.python=python3.11" in made("spark-submit", deploy__python=None)["submit.sh"]
    (tmp_path / "rich-1.dist-info").mkdir()
    needs = "Requires-Dist: backport>=2; python_version < '3.12'\nRequires-Dist: ipython; extra == 'all'\n"
    (tmp_path / "rich-1.dist-info/METADATA").write_text(f"Name: rich\nVersion: 1\n{needs}")
    old, new = (set(missing_on_target(str(tmp_path), python, "x86_64")) for python in ("3.11", "3.15"))
    assert old - new == {"backport>=2"}
    assert "pyarrow>=18" in new and not {"rich>=13", "ipython"} & new


def test_only_known_modules_use_what_serverless_refuses():
    """Open-source Connect allows some of these, so a run over it would not show them."""
    refused = re.compile(
        r"\._j(vm|sc|df|sparkSession)\b|sparkContext|\.rdd\b|\.(cache|persist|checkpoint|localCheckpoint)\(|newSession|GlobalTemp|refreshTable|REFRESH TABLE|input_file_name|conf\.set\("
    )
    package = ROOT / "lib/lakestow"
    users = {path.relative_to(package).as_posix() for path in package.rglob("*.py") if refused.search(path.read_text())}
    # Each of these is reached only in a session that is known not to be Connect's.
    guarded = {
        "jvm.py",
        "hadoop.py",
        "jobs/session.py",
        "database/connection.py",
        "storage/delta_transaction.py",
        "storage/compaction/delta.py",
        "storage/compaction/tasks.py",
    }
    assert {name for name in users if not name.startswith("storage/hive/")} == guarded


def test_a_projects_jars_join_deltas():
    request = json.loads(made("emr-serverless", spark__jars="s3://b/my.jar")["start-job-run.json"])
    jars = request["configurationOverrides"]["applicationConfiguration"][0]["properties"]["spark.jars"]
    assert jars.startswith("/usr/share/aws/delta/") and jars.endswith(",s3://b/my.jar")


def test_emr_on_ec2_gets_a_secrets_arn_under_an_annotated_key(tmp_path):
    folder = TARGETS["emr"](job_of(str(EXAMPLES / "emr.yaml"), {}), str(tmp_path))
    for name, text in folder.files.items():
        (tmp_path / name).write_text(text)
    arn = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:lakestow-sales/SHOP_PASSWORD-a1B2c3"
    (step,) = (step for step in folder.next_steps if "secretsmanager" in step)
    subprocess.run(["/bin/sh", "-c", f"aws() {{ echo {arn}; }}; {step}"], cwd=tmp_path, check=True)
    configurations = json.loads((tmp_path / "configurations.json").read_text())
    assert configurations[-1]["Properties"] == {"EMR.secret@spark.yarn.appMasterEnv.SHOP_PASSWORD": arn}
    assert json.loads((tmp_path / "run-job-flow.json").read_text())["Configurations"] == configurations
    serverless = made("emr-serverless", defaults__where="region = '${REGION}'")["start-job-run.json"]
    assert 'driverEnv.REGION": "EMR.secret@lakestow-sales/REGION"' in serverless


def test_a_variable_with_a_default_stays_one_and_needs_no_secret():
    files = made("emr", parallel_tables="${AT_ONCE:-3}")
    assert yaml.safe_load(files["lakestow.yaml"])["parallel_tables"] == "${AT_ONCE:-3}"
    assert "AT_ONCE" not in files["configurations.json"]
    with pytest.raises(SettingsError, match=r"source\.password would be written into the job"):
        made("emr", source__password="${P:-hunter22}")
