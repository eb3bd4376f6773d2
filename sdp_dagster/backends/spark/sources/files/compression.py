"""Spark picks a codec by a file's suffix alone, and reads whatever comes out as text."""

import re

from py4j.protocol import Py4JJavaError

from sdp_dagster.backends.data_files import DataFile
from sdp_dagster.backends.spark.errors import describe
from sdp_dagster.backends.spark.sources.files.errors import CorruptFile, UnreadableFile
from sdp_dagster.backends.spark.sources.files.hadoop import HadoopFiles

_SUFFIXES = {
    "gz": "gzip",
    "gzip": "gzip",
    "bz2": "bzip2",
    "zst": "zstd",
    "zstd": "zstd",
    "deflate": "deflate",
    "snappy": "snappy",
    "lz4": "lz4",
}
# Hadoop's own framing of these has no signature and no end mark.
_IN_BLOCKS = ("snappy", "lz4")
_CODECS = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh\d(1AY&SY|\x17rE8P)",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "deflate": rb"x[\x01\x9c\xda]",
}
_NOT_TEXT = {"parquet": rb"PAR1\x15", "avro": rb"Obj\x01"}
_REPACK = "Unpack it, or compress its content with gzip, bzip2 or zstd"


def is_compressed(file: DataFile) -> bool:
    return _codec(file) is not None


def plain_head(hadoop: HadoopFiles, file: DataFile, verify: bool, size: int) -> bytes:
    """A text file's first bytes, decompressed. `verify` also decompresses the rest."""
    head, codec = hadoop.head(file.uri, size), _codec(file)
    _refuse_foreign(file, head)
    found = _kind(head, _CODECS)
    if found and found != codec:
        suffix = next(suffix for suffix, name in _SUFFIXES.items() if name == found)
        raise UnreadableFile(file, f"is compressed with {found}, and its name does not say so", f"End it in .{suffix}")
    if codec is None:
        return head
    # The second number of a block is a length, for which Hadoop would reserve memory unchecked.
    if codec in _IN_BLOCKS and int.from_bytes(head[4:8]) > file.size:
        raise CorruptFile(file, f"is cut off, or is not in Hadoop's {codec} format", _REPACK)
    if not found and codec in ("gzip", "bzip2", "zstd"):
        raise CorruptFile(file, f"is not compressed with {codec}, as its name says", "Take the suffix off its name")
    try:
        if verify or codec in _IN_BLOCKS:
            hadoop.decompress(file.uri, in_blocks=codec in _IN_BLOCKS)
        head = hadoop.head(file.uri, size, decompressed=True)
    except Py4JJavaError as error:
        detail = "" if codec in _IN_BLOCKS else f" ({describe(error).rstrip('.')})"
        raise CorruptFile(file, f"holds {codec} data that is cut off or damaged{detail}", "Land it again") from error
    _refuse_foreign(file, head)
    if _kind(head, _CODECS):
        raise UnreadableFile(file, "is compressed twice", "Unpack it once")
    return head


def _refuse_foreign(file: DataFile, head: bytes) -> None:
    if name := _kind(head, _NOT_TEXT):
        raise UnreadableFile(file, f"is {name}, not text", "Set `cloudFiles.format` or `pathGlobFilter`")


def _codec(file: DataFile) -> str | None:
    _, dot, suffix = file.name.rpartition(".")
    return _SUFFIXES.get(suffix.lower()) if dot else None


def _kind(head: bytes, signatures: dict[str, bytes]) -> str | None:
    return next((name for name, signature in signatures.items() if re.match(signature, head, re.DOTALL)), None)
