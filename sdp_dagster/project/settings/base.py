"""What the models of `sdp.yml` share."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T")
# A list, for which a file may give a single item.
Listed = Annotated[list[T], BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)]
Lower = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Upper = BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value)


class Model(BaseModel):
    """A map in `sdp.yml`, which takes no other keys than its fields."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


def setting(description: str, default: Any = None, **bounds: Any) -> Any:
    """An optional setting. Editors show its description."""
    return Field(default, description=description, **bounds)
