"""The JSON that the AWS CLI takes, for EMR on EC2 and EMR Serverless."""

import json
import re
import shlex

from lakestow.deploy.job import LIBS, PROJECT_FILE, Folder, Job, launcher
from lakestow.errors import SettingsError
from lakestow.jobs.metastore import GLUE
from lakestow.jobs.spark_settings import DELTA_SETTINGS
from lakestow.versions import OLDEST_PYTHON

_RELEASE = "emr-7.12.0"
_DELTA_JARS = "/usr/share/aws/delta/lib/delta-spark.jar,/usr/share/aws/delta/lib/delta-storage.jar"
_AVRO_JAR = "/usr/lib/spark/external/lib/spark-avro.jar"
_FACTORY = "hive.metastore.client.factory.class"
_UPLOADED = ("run.py", PROJECT_FILE, f"{LIBS}.tar.gz")


def emr(job: Job, folder: str) -> Folder:
    job.check_paths(r"s3a?://", "in S3, since the cluster ends with its step")
    deploy, home = job.project.deploy, _home(job)
    # On EC2 the annotation is on the key and the value is an ARN, in the cluster's configurations and not in a step.
    secrets = {f"EMR.secret@spark.yarn.appMasterEnv.{name}": _arn(job, name) for name in job.required}
    settings = _settings(job, {"spark.jars": _AVRO_JAR, "spark.yarn.maxAppAttempts": "1"})
    options = [part for key, value in settings.items() for part in ("--conf", f"{key}={value}")]
    arguments = ["spark-submit", "--deploy-mode", "cluster", *options, f"{home}/run.py", "-c", f"{home}/{PROJECT_FILE}"]
    step = {
        "Name": job.name,
        "ActionOnFailure": "CONTINUE",
        "HadoopJarStep": {"Jar": "command-runner.jar", "Args": arguments},
    }
    classifications = {
        "delta-defaults": {"delta.enabled": "true"},
        "spark-hive-site": {_FACTORY: GLUE},
        "spark-defaults": secrets,
    }
    node = deploy.node_type or ("m7g.xlarge" if deploy.cpu == "aarch64" else "m6i.xlarge")
    groups = [
        {"InstanceRole": role, "InstanceType": node, "InstanceCount": count}
        for role, count in (("MASTER", 1), ("CORE", deploy.workers))
    ]
    cluster = {
        "Name": job.name,
        "ReleaseLabel": deploy.release or _RELEASE,
        "Applications": [{"Name": "Spark"}],
        "Configurations": [
            {"Classification": name, "Properties": each} for name, each in classifications.items() if each
        ],
        "Instances": {"InstanceGroups": groups, "KeepJobFlowAliveWhenNoSteps": False},
        "ServiceRole": "EMR_DefaultRole",
        "JobFlowRole": deploy.role or "EMR_EC2_DefaultRole",
        "LogUri": f"{home}/logs/",
        "StepConcurrencyLevel": 1,
        "Steps": [step],
    }
    # The CLI has commands of its own in place of these two calls, which take no whole request.
    steps = [
        {
            "Type": "CUSTOM_JAR",
            "Name": job.name,
            "ActionOnFailure": "CONTINUE",
            "Jar": "command-runner.jar",
            "Args": arguments,
        }
    ]
    made = {"run-job-flow.json": cluster, "configurations.json": cluster["Configurations"], "steps.json": steps}
    create = [
        *("aws", "emr", "create-cluster", "--name", job.name, "--release-label", str(cluster["ReleaseLabel"])),
        *("--applications", "Name=Spark", "--instance-type", node, "--instance-count", str(1 + deploy.workers)),
        *("--service-role", "EMR_DefaultRole", "--ec2-attributes", f"InstanceProfile={cluster['JobFlowRole']}"),
        *("--log-uri", f"{home}/logs/", "--step-concurrency-level", "1", "--auto-terminate"),
        *("--configurations", "file://configurations.json", "--steps", "file://steps.json"),
    ]
    return _folder(job, folder, made, [*(_finding_arn(job, name) for name in job.required), shlex.join(create)])


def emr_serverless(job: Job, folder: str) -> Folder:
    job.check_paths(r"s3a?://", "in S3")
    deploy, home = job.project.deploy, _home(job)
    settings = DELTA_SETTINGS | {"spark.jars": f"{_DELTA_JARS},{_AVRO_JAR}", f"spark.hadoop.{_FACTORY}": GLUE}
    settings |= {"spark.emr-serverless.driverEnv.PYSPARK_DRIVER_PYTHON": _python(job)}
    settings |= dict.fromkeys(
        ("spark.emr-serverless.driverEnv.PYSPARK_PYTHON", "spark.executorEnv.PYSPARK_PYTHON"), _python(job)
    )
    settings |= {f"spark.emr-serverless.driverEnv.{name}": _secret(job, name) for name in job.required}
    settings = _settings(job, settings)
    application = {
        "name": job.name,
        "releaseLabel": deploy.release or _RELEASE,
        "type": "SPARK",
        "architecture": "ARM64" if deploy.cpu == "aarch64" else "X86_64",
        "schedulerConfiguration": {"maxConcurrentRuns": 1, "queueTimeoutMinutes": 15},
    }
    run = {
        "name": job.name,
        "executionRoleArn": job.needs("role", "the ARN of the job's IAM role"),
        "jobDriver": {
            "sparkSubmit": {"entryPoint": f"{home}/run.py", "entryPointArguments": ["-c", f"{home}/{PROJECT_FILE}"]}
        },
        # Not in sparkSubmitParameters, which is one string that would have to be quoted.
        "configurationOverrides": {
            "applicationConfiguration": [{"classification": "spark-defaults", "properties": settings}]
        },
        "retryPolicy": {"maxAttempts": 1},
    }
    create = "aws emr-serverless create-application --cli-input-json file://create-application.json"
    steps = [
        f"application=$({create} --query applicationId --output text)",
        'aws emr-serverless start-job-run --application-id "$application" --cli-input-json file://start-job-run.json',
    ]
    return _folder(job, folder, {"create-application.json": application, "start-job-run.json": run}, steps)


def _folder(job: Job, folder: str, requests: dict[str, object], steps: list[str]) -> Folder:
    files = {name: json.dumps(request, indent=2) + "\n" for name, request in requests.items()} | {
        "run.py": launcher("run")
    }
    uploads = [f"aws s3 cp {name} {shlex.quote(f'{_home(job)}/{name}')}" for name in _UPLOADED]
    notes = [f"It reads {name} from the Secrets Manager secret {job.secrets}/{name}." for name in job.required]
    notes += job.notes_on_defaults
    notes += ["EMR has no schedules. Have EventBridge Scheduler or Airflow send the last request."] * bool(
        job.project.schedule
    )
    deploy = job.project.deploy
    return Folder(
        files,
        [f"cd {shlex.quote(folder)}", *uploads, *steps],
        deploy.python or OLDEST_PYTHON,
        deploy.cpu or "x86_64",
        notes=notes,
    )


def _settings(job: Job, defaults: dict[str, str]) -> dict[str, str]:
    archive = {"spark.archives": f"{_home(job)}/{LIBS}.tar.gz#{LIBS}", "spark.executorEnv.PYTHONPATH": LIBS}
    return job.over(defaults | archive | {"spark.pyspark.python": _python(job)})


def _python(job: Job) -> str:
    return f"/usr/bin/python{job.project.deploy.python or OLDEST_PYTHON}"


def _home(job: Job) -> str:
    home = job.needs("upload_to", "an S3 folder for the job's files").rstrip("/").replace("s3a://", "s3://")
    if not home.startswith("s3://"):
        raise SettingsError("deploy.upload_to must be in S3.")
    if re.match(r"emr-[1-6]\.|emr-7\.[0-5]\.", job.project.deploy.release or ""):
        raise SettingsError(f"deploy.release is too old for Spark 3.5.3 with Delta 3.3. Use {_RELEASE} or later.")
    return home


def _arn(job: Job, name: str) -> str:
    return f"arn:aws:secretsmanager:REGION:ACCOUNT:secret:{job.secrets}/{name}"


def _finding_arn(job: Job, name: str) -> str:
    """A command that puts a secret's own ARN into the requests. Only AWS knows its region and account."""
    return (
        f"arn=$(aws secretsmanager describe-secret --secret-id {job.secrets}/{name} --query ARN --output text) && "
        f'sed -i.old "s|{_arn(job, name)}\\"|$arn\\"|" configurations.json run-job-flow.json'
    )


def _secret(job: Job, name: str) -> str:
    """As EMR Serverless spells it."""
    return f"EMR.secret@{job.secrets}/{name}"
