"""Files as Spark's JVM sees them, on any file system that it has a connector for."""

from collections.abc import Iterator
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from sdp_runtime.engine.errors import EngineError, describe

# Hadoop's default local file system cannot open a name with a colon, as timestamps have.
READ_OPTIONS = {"fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem", "fs.file.impl.disable.cache": "true"}
HEAD_BYTES = 1 << 16


class HadoopFiles:
    def __init__(self, spark: SparkSession) -> None:
        jvm: Any = spark._jvm
        self._jvm = jvm
        self._path = jvm.org.apache.hadoop.fs.Path
        self._conf = spark._jsparkSession.sessionState().newHadoopConf()
        for key, value in READ_OPTIONS.items():
            self._conf.set(key, value)
        self._codecs = jvm.org.apache.hadoop.io.compress.CompressionCodecFactory(self._conf)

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

    def head(self, uri: str) -> bytes:
        """The first bytes, decompressed."""
        path = self._path(uri)
        stream = path.getFileSystem(self._conf).open(path)
        try:
            if codec := self._codecs.getCodec(path):
                stream = codec.createInputStream(stream)
            return bytes(stream.readNBytes(HEAD_BYTES))
        finally:
            stream.close()

    def parquet_schema(self, uri: str) -> str:
        parquet = self._jvm.org.apache.parquet.hadoop
        file = parquet.ParquetFileReader.open(parquet.util.HadoopInputFile.fromPath(self._path(uri), self._conf))
        try:
            return str(file.getFileMetaData().getSchema().toString())
        finally:
            file.close()
