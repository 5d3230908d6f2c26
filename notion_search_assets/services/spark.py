"""Spark's configuration, with the JDK and the jar that it needs."""

import atexit
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path
from typing import TYPE_CHECKING

import psutil
import xxhash

from notion_search_assets.services.daemons import LOOPBACK
from notion_search_assets.services.downloads import installed, maven_jars
from notion_search_assets.services.java import LATE_OPTIMIZATION, java_command, runtime
from notion_search_assets.storage.files import remove_tree
from notion_search_assets.storage.home import Home

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

type Spark = Callable[[], SparkSession]
"""Gives the session, so that work which needs none starts none."""

_VERSION = "4.3.0"
_AVRO = {
    f"org.apache.spark:spark-avro_2.13:{_VERSION}": (
        "ca9809091719f31bce826c729036dc9a5c379951da4e45f6c7239157557f7983"
    )
}

_S3A_VERSION = "3.5.0"
_S3A = {
    f"org.apache.hadoop:hadoop-aws:{_S3A_VERSION}": (
        "66bd9eefb938b1a1657487324b63c13df2d8b17164a1dd24e0ef37b905bc5baa"
    ),
    "software.amazon.awssdk:bundle:2.35.4": (
        "db4b55f24ad1b4e70f17eb1717a4de76a8dadc5a27d764be7c44ff67b2c1c677"
    ),
    "software.amazon.s3.analyticsaccelerator:analyticsaccelerator-s3:1.3.1": (
        "4959a9747cbb479c73c3ffbcd479bee5b014f8b2880994585a8693fb9d24675e"
    ),
}

# Spark's launcher sources this script, which is the one place to catch all that the JVM and workers print.
_ENVIRONMENT = 'exec >>"$SPARK_DRIVER_LOG" 2>&1\n'
_LOGGING = """\
appender.console.type = Console
appender.console.name = console
appender.console.target = SYSTEM_ERR
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d{ISO8601} %-5p %c{1}: %m%n%ex
rootLogger.level = warn
rootLogger.appenderRef.console.ref = console
"""


def spark_log(home: Home) -> Path:
    return home.logs / "spark.log"


def spark_config(home: Home) -> dict[str, str]:
    """The properties of a session. Also sets the variables that PySpark reads as it launches the JVM."""
    settings = home.settings.spark
    uses_s3 = any(
        (url or "").startswith("s3://") for url in (home.settings.storage.url, home.settings.lake.path)
    )
    remove_dead_scratch(home)
    scratch = home.scratch / "spark" / str(os.getpid())
    scratch.mkdir(parents=True, exist_ok=True)
    _prepare_launcher(home)
    config = {
        "spark.master": settings.master,
        "spark.app.name": "notion-search",
        "spark.driver.memory": settings.memory,
        "spark.executor.memory": settings.memory,
        "spark.jars": ",".join(jar.as_uri() for jar in avro_jars(home).glob("*.jar")),
        "spark.sql.catalogImplementation": "in-memory",
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.sql.execution.arrow.pyspark.enabled": "true",
        "spark.sql.session.timeZone": "UTC",
        "spark.ui.showConsoleProgress": "false",
    }
    if settings.is_local:
        os.environ["SPARK_LOCAL_IP"] = LOOPBACK
        config |= {
            "spark.driver.host": LOOPBACK,
            "spark.driver.bindAddress": LOOPBACK,
            "spark.ui.enabled": "false",
            "spark.local.dir": str(scratch),
            "spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1)),
            # The archive of classes suits one class path.
            **({} if uses_s3 else _quick_start(home)),
        }
    if uses_s3:
        # Too large to send to each executor, which must have them at the same path.
        config |= {
            f"spark.{role}.extraClassPath": str(s3a_jars(home) / "*") for role in ("driver", "executor")
        }
        if not home.settings.s3.credentials():
            # S3A's own chain knows neither profiles nor web identities.
            chain = "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"
            config["spark.hadoop.fs.s3a.aws.credentials.provider"] = chain
    return config | settings.conf


def avro_jars(home: Home) -> Path:
    return maven_jars(home.settings.cache / f"spark-avro-{_VERSION}", "Spark's Avro source", _AVRO)


def s3a_jars(home: Home) -> Path:
    return maven_jars(home.settings.cache / f"s3a-{_S3A_VERSION}", "S3A, 690 MB", _S3A)


def spark_session(home: Home) -> SparkSession:
    """This process's session, started if there is none."""
    from pyspark.sql import SparkSession

    return SparkSession.builder.config(map={**spark_config(home)}).getOrCreate()


def remove_dead_scratch(home: Home) -> None:
    """What the sessions of processes that have ended left behind."""
    for folder in home.scratch.glob("spark/[0-9]*"):
        if not psutil.pid_exists(int(folder.name)):
            remove_tree(folder)


def _quick_start(home: Home) -> dict[str, str]:
    """The first JVM archives its classes as it exits, and later ones map that file."""
    jars = Path(str(distribution("pyspark").locate_file("pyspark/jars")))
    # The JVM ignores an archive of another installation, but does not replace it.
    installation = xxhash.xxh64_hexdigest(bytes(jars), seed=jars.stat().st_mtime_ns)
    archive = home.settings.cache / f"spark-{installation}.jsa"
    for other in set(archive.parent.glob("spark-*.jsa")) - {archive}:
        other.unlink(missing_ok=True)
    options = (
        "-XX:+AutoCreateSharedArchive",
        f"-XX:SharedArchiveFile={archive}",
        "-Xlog:cds*=off",
        "-XX:+UseParallelGC",
        *LATE_OPTIMIZATION,
    )
    return {
        # Spark's own order starts with a folder and names one jar twice. Either makes an archive unusable.
        "spark.driver.extraClassPath": str(jars / "*"),
        "spark.driver.defaultJavaOptions": shlex.join(options),
    }


def _without_spaces(folder: Path) -> Path:
    """Spark's launcher splits the path of its settings at spaces."""
    if " " not in str(folder):
        return folder
    link = Path(tempfile.mkdtemp(prefix="notion-search-"), "spark")
    link.symlink_to(folder)
    atexit.register(shutil.rmtree, link.parent, ignore_errors=True)
    return link


def _prepare_launcher(home: Home) -> None:
    def write(draft: Path, scratch: Path) -> None:
        (draft / "spark-env.sh").write_text(_ENVIRONMENT)
        (draft / "log4j2.properties").write_text(_LOGGING)

    folder = installed(home.settings.cache / f"spark-conf-{_VERSION}", "Spark's log settings", write)
    home.logs.mkdir(exist_ok=True)
    if "SPARK_CONF_DIR" not in os.environ:
        os.environ["SPARK_CONF_DIR"] = str(_without_spaces(folder))
    os.environ["SPARK_DRIVER_LOG"] = str(spark_log(home))
    os.environ["SPARK_LAUNCHER_OPTS"] = "-XX:TieredStopAtLevel=1"
    os.environ["JAVA_HOME"] = str(java_command(runtime(home)).parents[1])
    if home.settings.spark.is_local or "PYSPARK_PYTHON" not in os.environ:
        os.environ["PYSPARK_PYTHON"] = sys.executable
