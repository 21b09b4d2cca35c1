"""The file store in an S3 bucket. It needs the extra `s3`, and is imported only where FACEDB_S3_URL is set."""

import errno
from collections.abc import Callable
from functools import wraps
from typing import Any

from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from django.core.files import File
from storages.backends.s3 import S3Storage

from facedb.outages import StoreUnreachable


def _raising_os_errors(method: Callable[..., Any]) -> Callable[..., Any]:
    """Fail as a folder does, so that no caller needs to know which store it has."""

    @wraps(method)
    def translated(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except (Boto3Error, BotoCoreError, ClientError) as error:
            status = getattr(error, "response", None) and error.response["ResponseMetadata"]["HTTPStatusCode"]
            if status == 404 and error.response["Error"]["Code"] != "NoSuchBucket":
                raise FileNotFoundError(errno.ENOENT, "No such file in the bucket") from error
            if status == 507:
                raise OSError(errno.ENOSPC, "The bucket is full") from error
            raise StoreUnreachable(str(error)) from error

    return translated


class BucketStorage(S3Storage):
    def get_default_settings(self) -> dict[str, Any]:
        checksums = {"request_checksum_calculation": "when_required", "response_checksum_validation": "when_required"}
        return super().get_default_settings() | {
            # Not every compatible server knows Amazon's newer checksums, or a bucket as part of the host's name.
            "client_config": Config(
                s3={"addressing_style": "path"}, connect_timeout=5, retries={"mode": "standard"}, **checksums
            ),
            "transfer_config": TransferConfig(use_threads=False),
            "max_memory_size": 32 * 2**20,  # a larger file is read into a temporary one
        }

    @_raising_os_errors
    def _open(self, name: str, mode: str = "rb") -> File:
        return super()._open(name, mode).open()  # fetched now, and not in the middle of a response

    _save = _raising_os_errors(S3Storage._save)
    delete = _raising_os_errors(S3Storage.delete)
    exists = _raising_os_errors(S3Storage.exists)
    get_modified_time = _raising_os_errors(S3Storage.get_modified_time)
    listdir = _raising_os_errors(S3Storage.listdir)
    size = _raising_os_errors(S3Storage.size)

    @_raising_os_errors
    def is_public(self, name: str) -> bool:
        """Whether the server hands this file to someone without a key."""
        try:
            self.unsigned_connection.Object(self.bucket_name, self._normalize_name(name)).load()
        except ClientError:
            return False
        return True
