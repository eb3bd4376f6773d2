"""What the models of `sdp.yml` share."""

from pydantic import BaseModel, BeforeValidator, ConfigDict

Listed = BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)
Lower = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Upper = BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value)


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)
