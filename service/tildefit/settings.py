"""Settings, read from `TILDEFIT_*` variables."""

import os
from functools import cache
from pathlib import Path

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from tildefit_schemas.service import Limits

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _LimitSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TILDEFIT_", env_nested_delimiter="__", env_ignore_empty=True, hide_input_in_errors=True
    )

    limits: Limits = Limits()


class Settings(_LimitSettings):
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    data_dir: Path = Path("tildefit-data")
    api_keys: SecretStr = SecretStr("")
    workers: PositiveInt = CORES
    scorers: PositiveInt = 1
    model_cache_bytes: PositiveInt = 512 * 2**20
    sweep_seconds: PositiveFloat = 600
    database_url: SecretStr | None = None

    @field_validator("api_keys")
    @classmethod
    def _well_formed(cls, keys: SecretStr) -> SecretStr:
        _tenants_by_key(keys)
        return keys

    @property
    def tenants_by_key(self) -> dict[str, str]:
        return _tenants_by_key(self.api_keys)


def _tenants_by_key(keys: SecretStr) -> dict[str, str]:
    tenants: dict[str, str] = {}
    for entry in filter(str.strip, keys.get_secret_value().split(",")):
        tenant, _, key = (part.strip() for part in entry.partition(":"))
        if not tenant or not key:
            raise ValueError("write the keys as tenant:key,tenant:key")
        if tenants.setdefault(key, tenant) != tenant:
            raise ValueError("two tenants have the same key")
    return tenants


@cache
def limits() -> Limits:
    """The limits in force. Workers inherit the variables, so every process reads the same."""
    return _LimitSettings().limits
