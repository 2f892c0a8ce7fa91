"""S3-compatible storage that raises OSError as a disk does. boto3's variables give its address and keys."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from django.core.files import File
from storages.backends.s3 import S3Storage


@contextmanager
def _os_errors() -> Iterator[None]:
    try:
        yield
    except (Boto3Error, BotoCoreError, ClientError) as error:
        raise ConnectionError(f"The bucket could not be used: {error}") from error


class _ChunkReader(io.RawIOBase):
    """Gives a Django file, which guarantees only `chunks()`, the `read()` that boto3 needs."""

    def __init__(self, content: File) -> None:
        self.chunks, self.remainder = content.chunks(), b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.remainder = self.remainder or next(self.chunks, b"")
        part, self.remainder = self.remainder[: len(buffer)], self.remainder[len(buffer) :]
        buffer[: len(part)] = part
        return len(part)


class _RangeReader(io.RawIOBase):
    """Reads only the bytes that are asked for, each read by one request."""

    def __init__(self, stored: Any) -> None:
        self.stored, self.position = stored, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = (
            offset + {io.SEEK_SET: 0, io.SEEK_CUR: self.position, io.SEEK_END: self.stored.content_length}[whence]
        )
        return self.position

    @_os_errors()
    def readinto(self, buffer: Any) -> int:
        if (end := min(self.position + len(buffer), self.stored.content_length)) <= self.position:
            return 0
        part = self.stored.get(Range=f"bytes={self.position}-{end - 1}")["Body"].read()
        buffer[: len(part)] = part
        self.position += len(part)
        return len(part)


class BucketStorage(S3Storage):
    max_memory_size = 16 * 2**20  # a file that is opened is downloaded whole; a larger one goes to disk
    client_config = Config(
        connect_timeout=5,
        retries={"mode": "standard"},
        # Google Cloud Storage, and some versions of Ceph and MinIO, refuse the checksums that boto3 adds unasked.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )

    @_os_errors()
    def _open(self, name: str, mode: str = "rb") -> File:
        return super()._open(name, mode).open()

    @_os_errors()
    def download(self, name: str, target: BinaryIO) -> None:
        """Streams the object into `target`. Closing `target` interrupts it."""
        stored = super()._open(name).obj  # not read yet, but known to exist
        stored.download_fileobj(target, Config=self.transfer_config)

    @_os_errors()
    def open_ranges(self, name: str) -> io.RawIOBase:
        """For reading a small part of a large object."""
        return _RangeReader(super()._open(name).obj)

    @_os_errors()
    def _save(self, name: str, content: File) -> str:
        # With no Content-Encoding, which would let a server unpack a .gz file on its way back.
        self.bucket.upload_fileobj(io.BufferedReader(_ChunkReader(content)), self._normalize_name(name))
        return name

    delete = _os_errors()(S3Storage.delete)
    exists = _os_errors()(S3Storage.exists)
    listdir = _os_errors()(S3Storage.listdir)
