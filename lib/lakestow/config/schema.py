"""The project file's JSON Schema, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from lakestow.config.models import Project

_FROM_ENVIRONMENT = {"type": "string", "pattern": r"\$\{\w+(:-[^}]*)?\}"}
_DURATION = {"type": "string", "pattern": r"^\d+(\.\d+)? *(s|m|min|h|d|mo|y)$"}
# What the file may hold where a function reads the value, by the function's name.
_SPELLED: dict[str, list[dict[str, Any]]] = {
    "seconds": [_DURATION, {"const": 0}],
    "size": [{"type": "string", "pattern": r"^\d+(\.\d+)? *([KMGTkmgt][Ii]?)?[Bb]$"}],
    "share": [{"type": "string", "pattern": r"^\d+(\.\d+)? *%$"}],
    "time_of_day": [{"type": ["string", "integer"]}],
    "_overlap": [_DURATION, {"type": "integer"}],
}


class _AsWritten(GenerateJsonSchema):
    def function_before_schema(self, schema: Any) -> dict[str, Any]:
        name = schema["function"]["function"].__name__
        if name in _SPELLED:
            return {"anyOf": [*_SPELLED[name], _FROM_ENVIRONMENT]}
        inner = self.generate_inner(schema["schema"])
        if name == "listed":
            return {"anyOf": [inner, inner["items"]]}
        return inner if name in ("_with_source", "<lambda>") else {"anyOf": [inner, {"type": ["string", "array"]}]}

    def str_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": ["string", "number", "boolean", "null"]}  # every scalar is read as it is written

    def int_schema(self, schema: Any) -> dict[str, Any]:
        return {"anyOf": [super().int_schema(schema), _FROM_ENVIRONMENT]}

    def bool_schema(self, schema: Any) -> dict[str, Any]:
        return {"anyOf": [super().bool_schema(schema), _FROM_ENVIRONMENT]}

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])  # the models hold defaults in other units than the file's

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def project_schema() -> dict[str, Any]:
    schema = Project.model_json_schema(schema_generator=_AsWritten)
    schema["$defs"]["Landing"]["required"].remove("producer")
    tables = schema["properties"]["tables"]
    tables["additionalProperties"] = {"anyOf": [tables["additionalProperties"], {"type": "null"}]}
    needs_producer = {"if": {"required": ["source"]}, "else": {"properties": {"landing": {"required": ["producer"]}}}}
    return {"$schema": _AsWritten.schema_dialect, **schema, "title": "lakestow project", **needs_producer}
