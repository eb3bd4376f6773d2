"""How a bucket is reached: read once from Spark's settings and the standard variables, for Spark and for Python."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

_S3A = "spark.hadoop.fs.s3a."
_PACKAGE = "org.apache.hadoop.fs.s3a"
_PROVIDERS = (
    f"{_PACKAGE}.TemporaryAWSCredentialsProvider",
    f"{_PACKAGE}.SimpleAWSCredentialsProvider",
    # Unlike S3A's own default, it knows profiles and web identities, as boto3 does.
    "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider",
)


def s3a_defaults(conf: Mapping[str, str]) -> dict[str, str]:
    """What S3A has to be told to find the store that the standard variables name."""
    variables = os.environ
    endpoint = variables.get("AWS_ENDPOINT_URL_S3") or variables.get("AWS_ENDPOINT_URL")
    host = (conf.get(f"{_S3A}endpoint") or endpoint or "amazonaws.com").rstrip("/")
    settings = {
        f"{_S3A}endpoint": endpoint,
        f"{_S3A}endpoint.region": variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION"),
        # Other stores seldom have a host name for each bucket.
        f"{_S3A}path.style.access": None if host.endswith(("amazonaws.com", "amazonaws.com.cn")) else "true",
        f"{_S3A}aws.credentials.provider": ",".join(_PROVIDERS),
        # S3A's buffer on disk fails on the raw local file system that the engine reads files with.
        f"{_S3A}fast.upload.buffer": "array",
        f"{_S3A}multipart.size": "16M",
        # Files that were written for Databricks say s3://.
        "spark.hadoop.fs.s3.impl": f"{_PACKAGE}.S3AFileSystem",
        "spark.hadoop.fs.AbstractFileSystem.s3.impl": f"{_PACKAGE}.S3A",
    }
    return {key: value for key, value in settings.items() if value}


@dataclass(frozen=True)
class Access:
    """The endpoint and credentials of a bucket."""

    endpoint: str | None
    region: str | None
    path_style: bool
    # Without them, boto3 looks where Spark's default provider does.
    access_key: str | None = field(repr=False)
    secret_key: str | None = field(repr=False)
    session_token: str | None = field(repr=False)

    @classmethod
    def of(cls, bucket: str, conf: Mapping[str, str]) -> "Access":
        settings = {**s3a_defaults(conf), **conf}

        def setting(name: str) -> str | None:
            return settings.get(f"{_S3A}bucket.{bucket}.{name}") or settings.get(_S3A + name) or None

        def flag(name: str, default: str) -> bool:
            return (setting(name) or default).lower() == "true"

        endpoint = setting("endpoint")
        if endpoint and "://" not in endpoint:
            endpoint = f"{'https' if flag('connection.ssl.enabled', 'true') else 'http'}://{endpoint}"
        keys = (setting("access.key"), setting("secret.key"), setting("session.token"))
        return cls(endpoint, setting("endpoint.region"), flag("path.style.access", "false"), *keys)

    @property
    def store(self) -> str:
        """For messages, so without a login."""
        return urlsplit(self.endpoint).netloc.rpartition("@")[2] if self.endpoint else "Amazon S3"
