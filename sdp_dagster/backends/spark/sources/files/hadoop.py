"""Files as Spark's JVM sees them, on any file system that it has a connector for."""

from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from sdp_dagster.backends.spark.errors import describe
from sdp_dagster.errors import EngineError

# Hadoop's default local file system cannot open a name with a colon, as timestamps have.
READ_OPTIONS = {"fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem", "fs.file.impl.disable.cache": "true"}
HEAD_BYTES = 1 << 16
_AVRO_MARKER_BYTES = 16


class HadoopFiles:
    """Lists and reads files through Spark's JVM."""

    def __init__(self, spark: SparkSession) -> None:
        jvm: Any = spark._jvm
        self._jvm = jvm
        self._path = jvm.org.apache.hadoop.fs.Path
        self._conf = spark._jsparkSession.sessionState().newHadoopConf()
        for key, value in READ_OPTIONS.items():
            self._conf.set(key, value)

    def walk(self, root: str) -> Iterator[tuple[str, str, int, int]]:
        """Each file's relative name, URI, size and modification time."""
        try:
            path = self._path(root)
            system = path.getFileSystem(self._conf)
            prefix = system.makeQualified(path).toString().rstrip("/") + "/"
            statuses = system.listFiles(path, True)
            while statuses.hasNext():
                status = statuses.next()
                uri = status.getPath().toString()
                name = uri.removeprefix(prefix) if uri.startswith(prefix) else uri.rpartition("/")[2]
                yield name, uri, status.getLen(), status.getModificationTime()
        except Py4JJavaError as error:
            raise EngineError(
                f"The source folder {root} cannot be listed: {describe(error)}.",
                "Rewrite it to a local folder with `paths` in sdp.yml or --map FROM=TO, "
                "or give Spark its connector and credentials in `spark_conf`.",
            ) from error

    def exists(self, uri: str) -> bool:
        path = self._path(uri)
        return bool(path.getFileSystem(self._conf).exists(path))

    def head(self, uri: str, size: int, decompressed: bool = False) -> bytes:
        if uri.startswith("file:/") and not uri.startswith("file://") and not decompressed:
            # The JVM takes 40 ms a file to hand the bytes over. If this fails, its error is the one to report.
            with suppress(OSError), open(uri.removeprefix("file:"), "rb") as file:
                return file.read(size)
        with closing(self._decompressed(uri) if decompressed else self._open(uri)) as stream:
            return bytes(stream.readNBytes(size))

    def tail(self, uri: str, size: int) -> bytes:
        return self._bytes(uri, max(size - HEAD_BYTES, 0), HEAD_BYTES)

    def decompress(self, uri: str, in_blocks: bool) -> None:
        """Reads a file to its end, and raises if it breaks off."""
        io = self._jvm.java.io
        if in_blocks:
            # These codecs take the end of input for the end of the data, even inside a block. So the file is
            # followed by an empty block, at which a whole one ends, and then by a stream that only fails.
            factory = self._jvm.org.apache.hadoop.io.compress.CompressionCodecFactory(self._conf)
            ending = io.SequenceInputStream(io.ByteArrayInputStream(bytes(4)), io.PipedInputStream())
            guarded = io.SequenceInputStream(self._open(uri), ending)
            codec = factory.getCodec(self._path(uri.lower()))
            # Not one from Hadoop's pool: after bad data it would fail on good files too.
            stream = codec.createInputStream(guarded, codec.createDecompressor())
        else:
            stream = self._decompressed(uri)
        with closing(stream):
            stream.transferTo(io.OutputStream.nullOutputStream())

    def parquet_schema(self, uri: str) -> str:
        parquet = self._jvm.org.apache.parquet.hadoop
        source = parquet.util.HadoopInputFile.fromPath(self._path(uri), self._conf)
        with closing(parquet.ParquetFileReader.open(source)) as file:
            return str(file.getFileMetaData().getSchema().toString())

    def orc_schema(self, uri: str) -> str:
        orc = self._jvm.org.apache.orc.OrcFile
        with closing(orc.createReader(self._path(uri), orc.readerOptions(self._conf))) as file:
            # As Spark sees it: ORC's own text leaves out the attribute that marks a TIMESTAMP_NTZ.
            utilities = self._jvm.org.apache.spark.sql.execution.datasources.orc.OrcUtils
            return str(utilities.toCatalystSchema(file.getSchema()).json())

    def avro_header(self, uri: str) -> tuple[str, bytes]:
        """The schema, and the marker that ends the header and every block."""
        avro = self._jvm.org.apache.avro
        with closing(avro.mapred.FsInput(self._path(uri), self._conf)) as source:
            file = avro.file.DataFileReader(source, avro.generic.GenericDatumReader())
            marker = self._bytes(uri, file.previousSync() - _AVRO_MARKER_BYTES, _AVRO_MARKER_BYTES)
            return str(file.getSchema().toString()), marker

    def _bytes(self, uri: str, start: int, count: int) -> bytes:
        with closing(self._open(uri)) as stream:
            stream.seek(start)
            return bytes(stream.readNBytes(count))

    def _open(self, uri: str) -> Any:
        path = self._path(uri)
        return path.getFileSystem(self._conf).open(path)

    def _decompressed(self, uri: str) -> Any:
        # Spark's way, which reads zstd without Hadoop's native library.
        streams = self._jvm.org.apache.spark.sql.execution.datasources.CodecStreams
        return streams.createInputStream(self._conf, self._path(uri))
