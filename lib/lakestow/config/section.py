"""The building blocks of the project file's models."""

import re
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, ValidationInfo

from lakestow.config import units


def resolved_path(text: str, info: ValidationInfo) -> str:
    plain = re.sub(r"^(file:(//)?|dbfs:(?=/Volumes/))", "", text)
    return str(info.context["resolve"](plain)) if info.context else plain


def listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Text = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Text], BeforeValidator(listed)]
Folder = Annotated[Text, AfterValidator(resolved_path)]
Duration = Annotated[float, BeforeValidator(units.seconds), PlainSerializer(units.spelled_seconds, when_used="json")]
Size = Annotated[int, BeforeValidator(units.size), PlainSerializer(units.spelled_size, when_used="json")]
Spelled = Annotated[str, AfterValidator(units.delimiter)]
Delimiter = Annotated[Text, AfterValidator(units.delimiter)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


S = TypeVar("S", bound=Section)


def overlay(base: S, over: Section) -> S:
    """The settings of `base`, with those that `over` names laid on top."""
    update: dict[str, Any] = {}
    for key in over.model_fields_set:
        old, new = getattr(base, key), getattr(over, key)
        if isinstance(old, Section) and isinstance(new, Section):
            new = overlay(old, new)
        elif isinstance(old, dict):
            new = old | new
        update[key] = new
    return base.model_copy(update=update)
