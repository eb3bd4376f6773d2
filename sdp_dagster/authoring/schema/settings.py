"""The JSON Schema of `sdp.yml`, from its pydantic models.

pydantic's own describes values after their validators, and would refuse the short forms that files use.
"""

from collections.abc import Sequence
from datetime import timedelta
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, TypeAdapter
from pydantic.fields import FieldInfo

from sdp_dagster.authoring.schema import values
from sdp_dagster.authoring.schema.descriptions import SETTINGS
from sdp_dagster.authoring.schema.values import Json
from sdp_dagster.project.settings.base import Listed, Lower, Upper
from sdp_dagster.project.settings.models import Settings

# What pydantic takes for a flag.
_FLAG_WORDS = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0")
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_NULL: Json = {"type": "null"}


def settings_schema(root: type[BaseModel] = Settings) -> Json:
    definitions: Json = {}
    return {**_value(root, (), definitions), "definitions": definitions}


def _model(model: type[BaseModel], definitions: Json) -> Json:
    return {
        "type": "object",
        "properties": {
            field.alias or name: _setting(model, name, field, definitions) for name, field in model.model_fields.items()
        },
        "required": [field.alias or name for name, field in model.model_fields.items() if field.is_required()],
        "additionalProperties": values.refused("This is not a setting."),
    }


def _setting(model: type[BaseModel], name: str, field: FieldInfo, definitions: Json) -> Json:
    keys = (*(f"{base.__name__}.{name}" for base in model.__mro__), name)
    description = field.description or next((SETTINGS[key] for key in keys if key in SETTINGS), None)
    schema = values.described(_value(field.annotation, field.metadata, definitions), description)
    return schema | {"default": field.default} if isinstance(field.default, str | int | float) else schema


def _value(kind: Any, marks: Sequence[Any], definitions: Json) -> Json:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _value(arguments[0], [*marks, *arguments[1:]], definitions)
    if origin in (Union, UnionType):
        options = [_value(argument, marks, definitions) for argument in arguments if argument is not NoneType]
        return options[0] if len(options) == 1 else {"anyOf": options}
    if origin is Literal:
        return values.choice(map(str, arguments), placeholders=False)
    if kind is bool:
        return values.flag(_FLAG_WORDS, placeholders=False)
    if kind is str:
        return values.text()
    if kind is timedelta:
        return values.also({"type": "string", "pattern": r"^\s*\d+\s*[mhd]\s*$"}, _NULL)
    if kind in (int, float):
        bounds = {word: getattr(mark, name) for mark in marks for name, word in _BOUNDS.items() if hasattr(mark, name)}
        written = {"type": "string", "pattern": r"^\s*[-+]?[\d_.]+([eE][-+]?\d+)?\s*$"}
        return values.also({"type": "integer" if kind is int else "number", **bounds}, written, _NULL)
    schema = _collection(kind, Listed in marks, definitions)
    # Any other validator of ours turns a text into the long form.
    has_short_form = any(isinstance(m, BeforeValidator) and m not in (Listed, Lower, Upper) for m in marks)
    return values.also(schema, values.text() if has_short_form else _NULL)


def _collection(kind: Any, listed: bool, definitions: Json) -> Json:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (list, tuple, set, frozenset):
        item = _value(arguments[0], (), definitions)
        return values.one_or_list(item) if listed else {"type": "array", "items": item}
    if origin is dict and get_origin(arguments[0]) is Literal:
        members = dict.fromkeys(get_args(arguments[0]), _value(arguments[1], (), definitions))
        return {"type": "object", "properties": members, "additionalProperties": False}
    if origin is dict:
        return {"type": "object", "additionalProperties": _value(arguments[1], (), definitions)}
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        if kind.__name__ not in definitions:
            # Entered first, for a model that holds itself.
            definitions[kind.__name__] = {}
            definitions[kind.__name__] = _model(kind, definitions)
        return values.ref(kind.__name__)
    return TypeAdapter(kind).json_schema()
