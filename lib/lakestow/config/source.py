"""The settings of a source database."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from lakestow.config.section import Duration, Names, Section, Text, listed
from lakestow.config.stored import ClassName, Jar

FETCHED_SCHEMES = ("postgresql", "mysql", "mariadb")
_LISTS = ("sensitive-columns", "include-tables", "exclude-tables")
_LIMITS = ("connections-per-job", "total-allowed-connections")
_SECRET_IN_URL = re.compile(r"(?i)(password\d?|pwd|secret|token)\s*=|//[^/?]*:[^/?]*@|oracle:\w+:[^@]+/.*@")


def _url(text: str) -> str:
    if not re.match(r"jdbc:\w+:", text):
        raise ValueError("must be a JDBC URL, such as jdbc:postgresql://host:5432/database")
    if _SECRET_IN_URL.search(text):
        raise ValueError("holds a secret, which drivers repeat in their messages. Move it to password or properties")
    return text


def _options(value: object) -> dict[str, str]:
    """As Alibaba DLA spells them: name=value, one a line."""
    if isinstance(value, dict):
        value = [
            f"{name}={','.join(map(str, item)) if isinstance(item, list) else item}" for name, item in value.items()
        ]
    lines = "\n".join(map(str, value if isinstance(value, list) else [value])).splitlines()
    options: dict[str, str] = {}
    for line in filter(None, map(str.strip, lines)):
        name, equals, text = map(str.strip, line.partition("="))
        if not equals or name not in _LISTS + _LIMITS or "=" in text:
            raise ValueError(f"each line must be name=value, with one of {', '.join(_LISTS + _LIMITS)}")
        if name in options:
            raise ValueError(f"{name} is repeated")
        if name == "sensitive-columns" and any("." not in item for item in text.split(",") if item.strip()):
            raise ValueError(f"{name} must be written as table.column")
        if name in _LIMITS and not re.fullmatch(r"[1-9][0-9]*", text):
            raise ValueError(f"{name} must be a whole number above 0")
        options[name] = text
    return options


class Source(Section):
    url: Annotated[str, AfterValidator(_url)] = Field(description="A JDBC URL, with no password in it")
    user: Text | None = Field(None, description="Needs only SELECT")
    password: SecretStr | None = Field(None, description="Write it as `${NAME}`")
    properties: dict[Text, SecretStr] = Field(default_factory=dict, description="For the driver; treated as secrets")
    schemas: Names = Field(default_factory=list, description="By default all of PostgreSQL's, else the URL's own")
    allowed_views: Names = Field(
        default_factory=list, description="Views to copy though they may hold a sensitive column's values"
    )
    driver: ClassName | None = Field(None, description="The driver's class, for other databases")
    jars: Annotated[list[Jar], BeforeValidator(listed)] = Field(
        default_factory=list, description="Paths or Maven coordinates of the driver"
    )
    connections_per_job: int = Field(20, ge=1, description="Open at once for one table")
    total_allowed_connections: int = Field(100, ge=1, description="Open at once for all tables")
    rows_per_split: int = Field(100_000, ge=1, description="A table gets a connection for each so many rows")
    query_timeout: Duration = Field(
        600, description="On MySQL and MariaDB it covers the whole reading of a split. `0s` lifts it"
    )
    interval: Duration = Field(300, description="The pause between two copies under `run --watch`")
    options: Annotated[dict[str, str], BeforeValidator(_options)] = Field(
        default_factory=dict, description="Options as Alibaba DLA spells them, one a line"
    )

    @property
    def scheme(self) -> str:
        return self.url.split(":")[1].lower()


def with_source_options(project: dict[str, Any]) -> dict[str, Any]:
    """A project's raw settings, with what its source implies. What is wrong in them is left for the models to say."""
    source, project = dict(project["source"]), dict(project)
    if isinstance(project.get("landing"), dict):
        project["landing"] = {"producer": "files"} | project["landing"]
    try:
        options = _options(source.get("options", ""))
    except ValueError:
        return project
    for name, text in options.items():
        setting = name.replace("-", "_")
        if name in _LIMITS:
            source.setdefault(setting, text)
        elif isinstance(own := listed(project.get(setting, [])), list):
            project[setting] = own + [item.strip() for item in text.split(",") if item.strip()]
    return project | {"source": source}


def source_complaints(source: Source) -> dict[str, str]:
    found = {}
    if source.scheme not in FETCHED_SCHEMES and not source.driver:
        found["driver"] = f"is required for jdbc:{source.scheme}. Name the driver's class, and its jar under jars"
    for name in _LIMITS:
        setting = name.replace("-", "_")
        if name in source.options and int(source.options[name]) != getattr(source, setting):
            found["options"] = f"{name} and source.{setting} differ; keep one"
    return found
