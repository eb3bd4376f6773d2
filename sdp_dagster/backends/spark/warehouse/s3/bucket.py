"""A bucket of S3 or a compatible store, through boto3. Nothing is cached, since Spark writes to it too.

fsspec's s3fs is not used: it lists a bucket that does not exist as empty, and it ties users to an older boto3.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import boto3
from botocore import exceptions
from botocore.config import Config

from sdp_dagster.backends.spark.warehouse.s3.settings import Access
from sdp_dagster.errors import EngineError

_CREDENTIALS = (
    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or `spark.hadoop.fs.s3a.access.key` and "
    "`spark.hadoop.fs.s3a.secret.key` in `spark_conf`"
)
_ENDPOINT = "Check the network, and AWS_ENDPOINT_URL or `spark.hadoop.fs.s3a.endpoint` in `spark_conf`."
_OR_REWRITE = "To use a local folder instead, rewrite the path with `paths` in sdp.yml or --map FROM=TO."
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class Listed(NamedTuple):
    """One object of a listing, or a folder, whose key ends in a slash."""

    key: str
    size: int = 0
    modified_ms: int = 0
    etag: str = ""


class S3Bucket:
    """The requests that the warehouse makes. Each raises EngineError if the store cannot be reached or refuses."""

    def __init__(self, name: str, access: Access, before_write: Callable[[], None]) -> None:
        self._name = name
        self._access = access
        self._before_write = before_write
        config = Config(
            connect_timeout=3,
            read_timeout=10,
            retries={"mode": "standard", "total_max_attempts": 3},
            s3={"addressing_style": "path" if access.path_style else "auto"},
            # Spark would not see an endpoint in ~/.aws/config, and the two must use one store.
            ignore_configured_endpoint_urls=True,
            # Not every compatible store knows the newer checksums.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        with self._explained(""):
            session = boto3.Session(access.access_key, access.secret_key, access.session_token, access.region)
            self._client: Any = session.client("s3", endpoint_url=access.endpoint, config=config)

    def get(self, key: str) -> bytes | None:
        found = self.get_tagged(key)
        return found[0] if found else None

    def get_tagged(self, key: str) -> tuple[bytes, str] | None:
        """The content and its ETag."""
        with self._explained(key):
            try:
                answer = self._client.get_object(Bucket=self._name, Key=key)
            except self._client.exceptions.NoSuchKey:
                return None
            return answer["Body"].read(), answer["ETag"]

    def put(self, key: str, content: bytes) -> None:
        self._before_write()
        with self._explained(key):
            self._client.put_object(Bucket=self._name, Key=key, Body=content)

    def swap(self, key: str, content: bytes, tag: str | None) -> str | None:
        """Writes only over that ETag, or over nothing. Returns the new ETag, or None if the store had another."""
        condition = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        with self._explained(key):
            try:
                return str(self._client.put_object(Bucket=self._name, Key=key, Body=content, **condition)["ETag"])
            except exceptions.ClientError as error:
                if _code(error) == "NotImplemented":
                    raise EngineError(
                        f"{self._access.store} has no conditional writes, which a warehouse's lock needs.",
                        "Use a store that supports If-Match and If-None-Match on PutObject.",
                    ) from None
                if _code(error) not in _LOST_RACE:
                    raise
                return None

    def delete(self, keys: Sequence[str]) -> None:
        def delete_one(key: str) -> None:
            self._before_write()
            with self._explained(key):
                self._client.delete_object(Bucket=self._name, Key=key)

        # The bulk request needs a checksum that older stores refuse.
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(delete_one, keys))

    def listing(self, prefix: str, recursive: bool) -> Iterator[Listed]:
        depth = {} if recursive else {"Delimiter": "/"}
        with self._explained(prefix):
            pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=prefix, **depth)
            for page in pages:
                for item in page.get("Contents", ()):
                    modified_ms = round(item["LastModified"].timestamp() * 1000)
                    yield Listed(item["Key"], item["Size"], modified_ms, item.get("ETag", ""))
                yield from (Listed(item["Prefix"]) for item in page.get("CommonPrefixes", ()))

    @contextmanager
    def _explained(self, key: str) -> Iterator[None]:
        """In our own words, since the store's and boto3's may quote a key or a signature."""
        place, store = f"s3a://{self._name}/{key}", self._access.store
        try:
            yield
        except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError):
            raise EngineError(f"There are no credentials for {place}.", f"Set {_CREDENTIALS}. {_OR_REWRITE}") from None
        except exceptions.ClientError as error:
            code, status = _code(error), error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            if code == "NoSuchBucket":
                raise EngineError(f"{store} has no bucket {self._name}.", "Create it, or correct the path.") from None
            fix = f"Check {_CREDENTIALS}, and what they are allowed." if status in (400, 401, 403) else _ENDPOINT
            raise EngineError(f"{store} refused {error.operation_name} on {place}: {code}.", fix) from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            raise EngineError(f"{store} cannot be reached for {place} ({type(error).__name__}).", _ENDPOINT) from None
        except (exceptions.BotoCoreError, ValueError) as error:
            fix = "Check the bucket's name, the endpoint, the region and AWS_PROFILE."
            raise EngineError(f"{place} cannot be opened ({type(error).__name__}).", fix) from None


def _code(error: exceptions.ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))
