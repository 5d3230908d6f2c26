# One image for the commands, Dagster, the Spark workers and Ray. Build it from the project's root:
#   docker build -f infra/Dockerfile -t notion-search .
FROM python:3.14-slim

# pycld2 has no wheel for this Python, and Spark's scripts call ps.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ procps && rm -r /var/lib/apt/lists/*

COPY pyproject.toml setup.py requirements.lock README.md /source/
COPY notion_search_assets /source/notion_search_assets
RUN pip install --no-cache-dir uv && uv pip install --system --no-cache --compile-bytecode \
    --constraint /source/requirements.lock "/source[postgres,ray,s3,turbopuffer]"

# Not root, under which the builders would keep their files in /var/lib and not on the worker's disk.
RUN useradd --create-home search && install --directory --owner search /opt/cache /data /nvme
USER search
WORKDIR /home/search
ENV NOTION_SEARCH_CACHE=/opt/cache NOTION_SEARCH_HOME=/data JAVA_HOME=/opt/cache/java \
    DAGSTER_DISABLE_TELEMETRY=1 RAY_USAGE_STATS_ENABLED=0

# With this file, Ray does not ask the cloud's metadata service where it runs.
RUN echo '{}' > ray_bootstrap_config.yaml

COPY infra/prefetch.py /source/
RUN python /source/prefetch.py

CMD ["notion-search", "--help"]
