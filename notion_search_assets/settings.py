"""Every setting, from `$NOTION_SEARCH_HOME/config.toml` and `NOTION_SEARCH_*` variables."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import unquote

import platformdirs
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from notion_search_assets.model.errors import SearchError

HOME_VARIABLE = "NOTION_SEARCH_HOME"
_APPLICATION = "notion-search"

Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
Share = Annotated[float, Field(ge=0, le=1)]


def _folder_or_s3(text: str) -> str:
    if url := re.fullmatch(r"s3a?://([a-z0-9][a-z0-9.-]+(?:/[^*?\[\]#]*)?)", text):
        return f"s3://{url[1].rstrip('/')}"
    if "://" in text:
        raise ValueError("must be a folder, or s3://bucket/prefix with none of * ? [ ] #")
    return str(Path(text).expanduser().resolve())


FolderOrS3 = Annotated[str, AfterValidator(_folder_or_s3)]


def default_home() -> Path:
    return Path(os.environ.get(HOME_VARIABLE) or platformdirs.user_data_path(_APPLICATION))


def default_cache() -> Path:
    return Path(os.environ.get("NOTION_SEARCH_CACHE") or platformdirs.user_cache_path(_APPLICATION))


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class StorageSettings(Section):
    url: FolderOrS3 | None = None
    """Where the lake, the artifacts, the builds' files and LanceDB's tables are. Unset, in the home."""
    database_url: SecretStr | None = None
    """PostgreSQL, for all state and locks. Unset, they are SQLite and files in the home."""


class Aws(Section):
    """What is left unset comes from AWS's usual chain: variables, the profile, then the machine's role."""

    endpoint_url: str | None = Field(None, pattern=r"^https?://[^@]+$")
    region: str | None = None
    access_key_id: SecretStr | None = None
    secret_access_key: SecretStr | None = None
    session_token: SecretStr | None = None

    def credentials(self) -> dict[str, str]:
        """Those that are set, under boto3's names."""
        names = ("access_key_id", "secret_access_key", "session_token")
        return {f"aws_{name}": value.get_secret_value() for name in names if (value := getattr(self, name))}


class DynamoDbSettings(Aws):
    table: str | None = None
    """The table of the page state. Unset, that is in the database."""


class TurbopufferSettings(Section):
    api_key: SecretStr | None = None
    """Set, the vectors are in turbopuffer and not in LanceDB."""
    region: str | None = None
    base_url: str | None = None
    prefix: str = Field("notion-search", pattern=r"^[A-Za-z0-9_-]{1,40}$")

    @model_validator(mode="after")
    def _is_whole(self) -> TurbopufferSettings:
        if bool(self.api_key) != bool(self.region or self.base_url) or (self.region and self.base_url):
            raise ValueError("turbopuffer needs an api_key, and either a region or a base_url")
        return self


class RaySettings(Section):
    address: str | None = None
    """The `host:port` of a Ray cluster's head. Set, builds chunk and embed there."""
    actors: PositiveInt | None = None
    """Unset, one for each GPU, or else for three quarters of the CPUs."""


class LakeSettings(Section):
    path: FolderOrS3 | None = None
    """A folder of Avro or Parquet records to read in place. Unset, the product keeps its own lake."""


class RowsSettings(Section):
    function: str | None = None
    """`module:name` of the function from a `Row` to its records. With it, `lake.path` holds your tables."""
    topics: list[Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]] = []
    """Debezium's topics, which are read in place of `kafka.topic`."""
    seq_column: str = "__seq"
    deleted_column: str = "__deleted"

    @model_validator(mode="after")
    def _topics_have_a_function(self) -> RowsSettings:
        if self.topics and not self.function:
            raise ValueError("rows.topics needs rows.function")
        return self


class SparkSettings(Section):
    master: str = "local[*]"
    memory: str = "2g"
    conf: dict[str, str] = {}

    @property
    def is_local(self) -> bool:
        return self.master.startswith("local")


class Cluster(Section):
    """Where a search cluster is. With no `url`, it is the node that the product runs."""

    url: str | None = None
    username: str | None = None
    password: SecretStr | None = None
    api_key: SecretStr | None = None
    ca_certs: Folder | None = None

    @model_validator(mode="before")
    @classmethod
    def _credentials_leave_the_url(cls, given: Any) -> Any:
        """A URL is shown and stored. All up to its last `@` goes, in case the password is not escaped."""
        url = given.get("url") if isinstance(given, dict) else None
        if not (parts := isinstance(url, str) and re.fullmatch(r"(\w+://)?([^:]*):?(.*)@(.*)", url, re.S)):
            return given
        scheme, username, password, address = parts.groups("")
        in_url = {"username": unquote(username), "password": unquote(password)}
        return given | {name: given.get(name) or in_url[name] for name in in_url} | {"url": scheme + address}


class EngineSettings(Cluster):
    heap_mb: PositiveInt = 1024
    builder_heap_mb: PositiveInt = 1024
    distribution: Folder | None = None
    """The folder or archive of the engine that the builders run. Unset, it is the product's OpenSearch."""
    snapshots: FolderOrS3 | None = None
    """A prefix in S3, or a folder that the builders and the cluster share and that its `path.repo` lists."""
    s3_client: str = "default"
    """The name under which the cluster has its S3 endpoint and credentials."""
    other_clusters: list[Cluster] = []
    """Credentials for clusters that hold earlier builds, during a move to a new one."""

    @model_validator(mode="after")
    def _own_node_has_folders(self) -> EngineSettings:
        if not self.url and (self.snapshots or "").startswith("s3://"):
            raise ValueError("the product's own node has no S3 plugin, so engine.snapshots needs engine.url")
        return self


class LexicalSettings(Section):
    prefix: str = Field("search", pattern=r"^[a-z0-9][a-z0-9_-]{0,63}$")
    indices: PositiveInt = 2
    shards: int = Field(2, ge=1, le=1024)
    replicas: NonNegativeInt = 0
    index_settings: dict[str, Any] = {}
    mappings: dict[str, Any] = {}
    extensions: list[str] = []
    """`module:name` of each `ExtraField` or `DocumentKind`."""
    clean_phantoms: bool = True
    retain_builds: NonNegativeInt = 1
    """How many builds that once served are kept for `rollback`."""
    abandon_after_hours: PositiveFloat = 48
    builders_home: Folder | None = None
    """Another home, whose builder nodes this one borrows and leaves running."""


class VectorSettings(Section):
    model: str = Field("ibm-granite/granite-embedding-107m-multilingual", min_length=1)
    chunk_tokens: int = Field(256, ge=16)
    device: str = "auto"
    """Where documents are embedded: `cpu`, or one of torch's devices, such as `cuda:1` or `mps`."""
    runtime: Literal["auto", "onnx-int8", "onnx-fp32", "torch"] = "auto"


class KafkaSettings(Section):
    bootstrap_servers: str | None = None
    """Unset, the product runs a broker."""
    topic: str = "notion-search.changes"
    dead_letter_topic: str = "notion-search.dead-letters"
    group: str = "notion-search"
    partitions: PositiveInt = 4
    client: dict[str, SecretStr] = {}
    """librdkafka properties, such as those for TLS and SASL."""
    max_lag: NonNegativeInt = 100
    max_age_seconds: PositiveFloat = 30


class AcceptedDifference(Section):
    """A difference from the reference that does not fail the field-level validator."""

    field: str
    kind: Literal["order", "added", "removed", "any"]


class ValidationSettings(Section):
    stratify_by: str = "type"
    sample_per_type: PositiveInt = 200
    accepted: list[AcceptedDifference] = []
    max_quarantined: Share = 0.01
    max_shrink: Share = 0.2
    """The share of the reference's documents that may vanish with no deletion to explain it."""


class Settings(BaseSettings):
    """Arguments win over variables, and variables over the file."""

    model_config = SettingsConfigDict(
        env_prefix="NOTION_SEARCH_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        frozen=True,
        hide_input_in_errors=True,
    )

    home: Folder = Field(default_factory=default_home)
    cache: Folder = Field(default_factory=default_cache)
    nightly_cron: str = "0 3 * * *"
    partition_buckets: PositiveInt | None = None
    """Set, a Dagster partition is one of so many hash buckets of workspaces, and not one workspace."""
    storage: StorageSettings = StorageSettings()
    s3: Aws = Aws()
    lake: LakeSettings = LakeSettings()
    rows: RowsSettings = RowsSettings()
    spark: SparkSettings = SparkSettings()
    engine: EngineSettings = EngineSettings()
    lexical: LexicalSettings = LexicalSettings()
    vector: VectorSettings = VectorSettings()
    turbopuffer: TurbopufferSettings = TurbopufferSettings()
    dynamodb: DynamoDbSettings = DynamoDbSettings()
    ray: RaySettings = RaySettings()
    kafka: KafkaSettings = KafkaSettings()
    validation: ValidationSettings = ValidationSettings()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        path = Path(init_settings().get("home") or default_home()).expanduser() / "config.toml"
        try:
            stored = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
        except (OSError, ValueError) as error:
            raise SearchError(f"{path} cannot be read as TOML: {error}") from None
        return init_settings, env_settings, InitSettingsSource(settings_cls, stored)


def load_settings(**overrides: Any) -> Settings:
    """`Settings`, with faults reported by name and without their values, which may be secrets."""
    try:
        return Settings(**overrides)
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
    except SettingsError as error:
        faults = str(error)
    raise SearchError(f"A setting in config.toml or a NOTION_SEARCH_* variable is wrong. {faults}")
