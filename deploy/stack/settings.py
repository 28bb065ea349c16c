"""The download settings alone, for the tests and benchmarks, which must not read a developer's other settings."""

from pydantic_settings import BaseSettings

from schemas.settings import Downloads, Settings, read_environment


class DownloadSettings(Downloads, BaseSettings):
    model_config = Settings.model_config


def load_download_settings() -> DownloadSettings:
    return read_environment(DownloadSettings)
