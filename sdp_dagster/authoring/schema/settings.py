"""The JSON Schema of `sdp.yml`: pydantic's, widened to the other spellings that a file may use."""

from pydantic import BaseModel

from sdp_dagster.authoring.schema import values
from sdp_dagster.authoring.schema.values import Json
from sdp_dagster.project.settings.models import Settings

# What pydantic takes for a flag.
_FLAG_WORDS = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0")
_NUMBER: Json = {"type": "string", "pattern": r"^\s*[-+]?[\d_.]+([eE][-+]?\d+)?\s*$"}
_DURATION: Json = {"type": "string", "pattern": r"^\s*\d+\s*[mhd]\s*$"}
_NULL: Json = {"type": "null"}


def settings_schema(root: type[BaseModel] = Settings) -> Json:
    schema = root.model_json_schema(ref_template="#/definitions/{model}")
    models = schema.pop("$defs") | {root.__name__: schema}
    definitions = {name: _model(model) for name, model in models.items()}
    return _widened(values.ref(root.__name__)) | {"definitions": definitions}


def _model(model: Json) -> Json:
    def setting(schema: Json) -> Json:
        shown = {key: schema[key] for key in ("description", "default") if isinstance(schema.get(key), str | int)}
        return _widened(schema) | shown

    properties = {name: setting(schema) for name, schema in model["properties"].items()}
    return model | {"properties": properties, "additionalProperties": values.refused("This is not a setting.")}


def _widened(schema: Json) -> Json:
    """Files are read as text, a setting may have no value, and one item may stand for a list."""
    match schema:
        case {"anyOf": options}:
            usual, *others = (_widened(option) for option in options if option != _NULL)
            return values.also(usual, *others, _NULL)
        case {"enum": [*words]} | {"const": str(words)}:
            return values.choice([words] if isinstance(words, str) else words, placeholders=False)
        case {"type": "boolean"}:
            return values.flag(_FLAG_WORDS, placeholders=False)
        case {"type": "string"}:
            return values.also(_DURATION, _NULL) if schema.get("format") == "duration" else values.text()
        case {"type": "integer" | "number"}:
            return values.also(schema, _NUMBER, _NULL)
        case {"type": "array", "items": item}:
            return values.also(values.one_or_list(_widened(item)), _NULL)
        case {"type": "object", "additionalProperties": dict(value)}:
            return values.also(schema | {"additionalProperties": _widened(value)}, _NULL)
    return values.also(schema, _NULL)
