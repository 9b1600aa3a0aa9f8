"""The settings reference, as Markdown, from the models."""

import json
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from lakestow.config.models import Project, TableSettings
from lakestow.config.section import Section

_TOP = """# Settings reference

`lakestow settings --reference` prints this page. [The project file](settings.md) says how settings are written.
"""


def reference() -> str:
    blocks = {
        name: model
        for name, field in Project.model_fields.items()
        if (model := _section_in(field.annotation)) and model is not TableSettings
    }
    parts = [
        _TOP,
        _table("Project", Project, whole=False),
        *(_table(f"`{name}`", model) for name, model in blocks.items()),
    ]
    return "\n".join([*parts, _table("`defaults` and `tables.<name>`", TableSettings)])


def _table(title: str, model: type[Section], whole: bool = True) -> str:
    return f"## {title}\n\n| Setting | Default | Meaning |\n|---|---|---|\n{''.join(_rows(model, '', whole))}"


def _rows(model: type[Section], prefix: str, whole: bool) -> Iterator[str]:
    for name, field in model.model_fields.items():
        key, inner = prefix + (field.alias or name), _section_in(field.annotation)
        choices = ", ".join(f"`{each}`" for each in _choices(field.annotation))
        meaning = f"{field.description}. Takes {choices}" if "," in choices else field.description
        yield f"| `{key}` | {'required' if field.is_required() else '' if inner else _default(field)} | {meaning} |\n"
        if inner and whole and name != "landing":
            yield from _rows(inner, f"{key}.", whole)


def _default(field: FieldInfo) -> str:
    value = TypeAdapter(field.rebuild_annotation()).dump_python(
        field.get_default(call_default_factory=True), mode="json"
    )
    is_word = isinstance(value, str) and value.replace("_", "").removesuffix("%").isalnum()
    return "" if value in (None, [], {}) else f"`{value if is_word else json.dumps(value)}`"


def _section_in(kind: Any) -> type[Section] | None:
    if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Section):
        return kind
    return next(filter(None, map(_section_in, get_args(kind))), None)


def _choices(kind: Any) -> list[str]:
    return (
        list(get_args(kind))
        if get_origin(kind) is Literal
        else [each for inner in get_args(kind) for each in _choices(inner)]
    )
