"""The JDK that runs every server, and the OpenSearch distribution that is installed with it."""

from pathlib import Path

from notion_search_assets.services.downloads import conda_packages
from notion_search_assets.storage.home import Home

OPENSEARCH_VERSION = "3.5.0"

LATE_OPTIMIZATION = (
    "-XX:Tier4InvocationThreshold=50000",
    "-XX:Tier4MinInvocationThreshold=6000",
    "-XX:Tier4CompileThreshold=150000",
    "-XX:Tier4BackEdgeThreshold=400000",
)
"""Ten times the defaults, so that the optimizing compiler leaves start-up code alone."""


def runtime(home: Home) -> Path:
    return conda_packages(
        home.settings.cache / f"jdk-25-opensearch-{OPENSEARCH_VERSION}",
        f"Java 25 and OpenSearch {OPENSEARCH_VERSION}",
        ["openjdk 25.*", f"opensearch =={OPENSEARCH_VERSION}"],
    )


def java_command(runtime: Path) -> Path:
    return (runtime / "bin" / "java").resolve()
