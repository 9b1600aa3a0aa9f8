"""A script for YARN, a standalone cluster or Kubernetes."""

import platform
import shlex
import sys
from importlib import metadata

from lakestow.config.deploy import Deploy
from lakestow.deploy.job import LIBS, PROJECT_FILE, Folder, Job, launcher
from lakestow.errors import SettingsError
from lakestow.files import is_local
from lakestow.jobs.spark_settings import DELTA_SETTINGS
from lakestow.versions import DEFAULT_SPARK, OLDEST_PYTHON, avro_package, delta_package

_COMMANDS = ("land", "store", "compact", "verify", "erase", "run")
_SCRIPT = """#!/usr/bin/env bash
# Usage: submit.sh [{commands}] [its options]. SUBMIT_OPTIONS adds options for spark-submit.
set -euo pipefail
cd "$(dirname "$0")"
job=run
case "${{1:-}}" in {commands}) job=$1 && shift ;; esac

exec 9>submit.lock
flock -n 9 || {{ echo "A job from this folder is still running." >&2 && exit 1; }}
{prepare}
# shellcheck disable=SC2086
"${{SPARK_HOME:+$SPARK_HOME/bin/}}spark-submit" \\
  {options} \\
  ${{SUBMIT_OPTIONS:-}} "$job.py" -c {project} {arguments}"$@"
"""
_UNPACK = f"""if [ ! -d {LIBS} ]; then
  unpacked=$(mktemp -d {LIBS}.XXXXXX) && tar -xzf {LIBS}.tar.gz -C "$unpacked" && mv -T "$unpacked" {LIBS}
fi"""
# On the command line, or among Spark's settings, others could read them.
_SECRET_FILES = """secrets=$(mktemp -d)
trap 'rm -rf "$secrets"' EXIT
for name in {names}; do printf '%s\\n' "${{!name:?is not set}}" >"$secrets/$name"; done"""
_OPTIONAL_FILES = """for name in {names}; do printf '%s\\n' "${{!name:-}}" >"$secrets/$name"; done"""


def spark_submit(job: Job, folder: str) -> Folder:
    deploy, project = job.project.deploy, job.project
    on_yarn, on_kubernetes = deploy.master == "yarn", deploy.master.startswith("k8s:")
    mode = deploy.mode or ("cluster" if on_yarn or on_kubernetes else "client")
    if mode == "cluster" and not on_yarn and not on_kubernetes:
        raise SettingsError("deploy.mode: only YARN and Kubernetes run Python in cluster mode. Set it to client.")
    version, python = deploy.spark_version or _installed_spark(), _target_python(deploy)
    settings = DELTA_SETTINGS | {"spark.driver.memory": "2g", "spark.executorEnv.PYTHONPATH": LIBS}
    settings |= {"spark.pyspark.python": f"python{python}"}
    files, prepare, arguments = shlex.quote(PROJECT_FILE), [_UNPACK] * (mode == "client"), ""
    if on_yarn:
        settings["spark.yarn.maxAppAttempts"] = "1"  # the next run finishes the work, and a bad file fails again
    if on_yarn and mode == "cluster" and job.variables:
        prepare, arguments = [_SECRET_FILES.format(names=" ".join(job.required))], "--secrets . "
        if optional := [name for name in job.variables if name not in job.required]:
            prepare.append(_OPTIONAL_FILES.format(names=" ".join(optional)))
        files += "".join(f',"$secrets/{name}"' for name in job.variables)
    if on_kubernetes:
        settings["spark.kubernetes.container.image"] = job.needs("image", "an image with Spark and Python")
        settings["spark.jars.ivy"] = "/tmp/ivy"
    if on_kubernetes and mode == "cluster":
        settings["spark.kubernetes.file.upload.path"] = job.needs("upload_to", "a folder that the pods can read")
        settings |= {f"spark.kubernetes.driver.secretKeyRef.{name}": f"{job.secrets}:{name}" for name in job.required}
    settings = job.over(settings)
    packages = [delta_package(version), avro_package(version), *filter(None, [settings.pop("spark.jars.packages", "")])]
    options = [
        f"--master {shlex.quote(deploy.master)} --deploy-mode {mode} --name {job.name}",
        f"--packages {shlex.quote(','.join(packages))}",
        f"--archives '{LIBS}.tar.gz#{LIBS}'" + f" --files {files}" * (mode == "cluster"),
        *(f"--conf {shlex.quote(f'{key}={value}')}" for key, value in settings.items()),
    ]
    script = _SCRIPT.format(
        commands="|".join(_COMMANDS),
        prepare="\n".join(prepare),
        options=" \\\n  ".join(options),
        project=PROJECT_FILE,
        arguments=arguments,
    )
    made = {"submit.sh": script} | {f"{command}.py": launcher(command) for command in _COMMANDS}
    steps, notes = [shlex.quote(f"{folder}/submit.sh")], []
    if project.schedule:
        made["crontab"] = f"{project.schedule} {steps[0]}\n".replace("%", "\\%")
        notes.append("To schedule it, add the line in the file crontab to your own.")
    if (on_yarn or on_kubernetes) and (local := next(filter(is_local, project.folders), None)):
        notes.append(f"{local} is a local path, which that cluster is unlikely to see. Use hdfs:// or s3a://.")
    if on_kubernetes and mode == "cluster":
        notes += [f"It reads {name} from the Kubernetes secret {job.secrets}." for name in job.required]
        notes += job.notes_on_defaults
    elif job.variables:
        notes.append(f"It reads {', '.join(job.variables)} from the environment.")
    if any(path.startswith("s3a:") for path in project.folders) and "hadoop-aws" not in ",".join(packages):
        notes.append(
            "If that Spark has no S3 connector, add hadoop-aws in its Hadoop's version to spark.jars.packages."
        )
    cpu = deploy.cpu or (
        "aarch64" if platform.machine() in ("aarch64", "arm64") and sys.platform == "linux" else "x86_64"
    )
    notes.append(f"It is built for Spark {version} and Python {python} on {cpu}; the deploy settings change that.")
    return Folder(made, steps, python, cpu, notes=notes)


def _target_python(deploy: Deploy) -> str:
    if deploy.python:
        return deploy.python
    return f"3.{sys.version_info.minor}" if deploy.master.startswith("local") else OLDEST_PYTHON


def _installed_spark() -> str:
    return next((each.version for each in metadata.distributions(name="pyspark")), DEFAULT_SPARK)
