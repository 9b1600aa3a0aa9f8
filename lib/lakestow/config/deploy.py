"""The settings that only `deploy` reads."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from lakestow.config.section import Section, Text

_SHORT = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_FIELDS = (
    ("minute", 0, 59, ()),
    ("hour", 0, 23, ()),
    ("day", 1, 31, ()),
    ("month", 1, 12, _MONTHS),
    ("weekday", 0, 7, DAYS),
)


def cron_values(schedule: str) -> list[list[int]]:
    """What each of the five fields stands for. Sunday is 0."""
    fields, found = schedule.lower().split(), []
    if len(fields) != len(_FIELDS):
        raise ValueError("must be a cron expression of five fields, such as */15 * * * *")
    for text, (name, low, high, words) in zip(fields, _FIELDS, strict=True):
        for number, word in enumerate(words, start=low):
            text = text.replace(word, str(number))
        values: set[int] = set()
        for part in text.split(","):
            match = re.fullmatch(r"(?:\*|([0-9]+)(?:-([0-9]+))?)(?:/([1-9][0-9]*))?", part)
            first = int(match[1] or low) if match else -1
            last = int(match[2] or (first if match[1] and not match[3] else high)) if match else -1
            if not match or not low <= first <= last <= high:
                raise ValueError(f"{part!r} is not a {name} in cron")
            values.update(range(first, last + 1, int(match[3] or 1)))
        found.append(sorted({value % 7 for value in values} if words == DAYS else values))
    return found


def _schedule(text: str) -> str:
    cron_values(text := " ".join(_SHORT.get(text, text).split()))
    return text


def _matching(pattern: str, example: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"must be written like {example}")
        return text

    return AfterValidator(check)


Schedule = Annotated[str, AfterValidator(_schedule)]


class Deploy(Section):
    python: Annotated[str, _matching(r"3\.(1[1-9]|[2-9]\d)", "3.11, or later")] | None = Field(
        None, description="The cluster's Python: by default 3.11, and for a `local` master this machine's"
    )
    cpu: Literal["x86_64", "aarch64"] | None = Field(
        None, description="What the archive is built for: by default this machine's, and on EMR `x86_64`"
    )
    spark_version: Annotated[str, _matching(r"\d\.\d+\.\d+", "3.5.10")] | None = Field(
        None, description="spark-submit: chooses Delta's jar. By default the installed one"
    )
    master: Annotated[
        str, _matching(r"yarn|local(\[\S+\])?|(spark|k8s)://\S+", "yarn, spark://host:7077 or k8s://host")
    ] = Field("yarn", description="Or `spark://host:7077`, or `k8s://host`")
    mode: Literal["client", "cluster"] | None = Field(None, description="By default `cluster`, where Spark allows it")
    image: Text | None = Field(None, description="Kubernetes: an image with Spark and Python")
    upload_to: Annotated[str, _matching(r"\w+://[^\s,#'\"]+", "s3://bucket/folder")] | None = Field(
        None, description="Kubernetes and EMR: a folder for the job's files"
    )
    node_type: Text | None = Field(
        None, description="Databricks: a job cluster instead of serverless. EMR: the instance type"
    )
    workers: int = Field(2, ge=1, description="Of that cluster")
    release: Text | None = Field(
        None, description="The platform's version: by default `emr-7.12.0`, runtime 17.3, or environment 4"
    )
    role: Text | None = Field(None, description="EMR: the instance profile. EMR Serverless: the execution role's ARN")
    secrets: Annotated[str, _matching(r"[\w./-]+", "lakestow-sales")] | None = Field(
        None, description="The name under which the platform keeps the variables; by default `lakestow-<project>`"
    )
