"""The tables as they are today. A change here needs a migration, and a new VERSION."""

import enum
import re
from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    TypeDecorator,
    column,
    table,
)

VERSION = 1
version = table("envwire_schema", column("version_num"))


class _EscapedText(TypeDecorator[str]):
    """Text for PostgreSQL, which cannot hold NUL."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\\", "\\\\").replace("\0", "\\0")

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and re.sub(r"\\(.)", lambda found: found[1].replace("0", "\0"), value)


_TEXT = Text().with_variant(_EscapedText(), "postgresql")
# Only a key of exactly this type is SQLite's row id, and needs no index of its own.
_NUMBER = BigInteger().with_variant(Integer(), "sqlite")


class State(enum.IntEnum):
    """How far a delivery has come."""

    AWAITING_REWARD = 0
    READY = 1
    LEASED = 2
    ACKNOWLEDGED = 3


def _key(name: str, kind: Any = _NUMBER) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _index(owner: Table, name: str, *columns: str, unique: bool = False, where: Any = None) -> None:
    options = {"unique": unique, "sqlite_where": where, "postgresql_where": where}
    Index(f"{owner.name}_{name}", *(owner.c[each] for each in columns), **options)


metadata = MetaData()

ledger = Table(
    "envwire_ledger", metadata, _required("last_number", _NUMBER), _required("size", _NUMBER)
)

# Apart from their rows, which are scanned and updated, and so are best kept narrow.
payloads = Table("envwire_payloads", metadata, _key("number"), _required("payload", LargeBinary))

episodes = Table(
    "envwire_episodes",
    metadata,
    _key("number"),
    _required("episode_id", _TEXT),
    _required("environment", _TEXT),
    _required("task", _TEXT),
    Column("group_id", _TEXT),
    _required("group_size", _NUMBER),
    _required("outcome", SmallInteger),
    _required("reward", Double),
    _required("stored_at", Double),
    _required("size", _NUMBER),
    # What is delivered together. A group's members have none until it is sealed.
    Column("parcel", _NUMBER),
)
_index(episodes, "id", "episode_id", unique=True)
_index(episodes, "parcel", "parcel", "number")
_index(episodes, "group", "group_id", "parcel", where=episodes.c.group_id.is_not(None))

tags = Table("envwire_tags", metadata, _key("number"), _key("name", _TEXT), _required("tag", _TEXT))

late_rewards = Table(
    "envwire_late_rewards",
    metadata,
    _key("number"),
    _key("name", _TEXT),
    _required("reward", Double),
)

consumers = Table(
    "envwire_consumers",
    metadata,
    _key("id"),
    _required("name", _TEXT),
    _required("filter", LargeBinary),
    # Parcels up to this one have their rows in `deliveries`, if the consumer wants them.
    _required("last_parcel", _NUMBER),
    _required("dropped", _NUMBER),
)
_index(consumers, "name", "name", unique=True)

deliveries = Table(
    "envwire_deliveries",
    metadata,
    _key("parcel"),
    _key("consumer"),
    _required("state", SmallInteger),
    _required("attempt", _NUMBER),
    _required("size", _NUMBER),
    Column("leased_until", Double),
    Column("request_id", _TEXT),
)
_leased = deliveries.c.leased_until.is_not(None)
_index(deliveries, "queue", "consumer", "state", "parcel")
_index(deliveries, "expiry", "consumer", "leased_until", where=_leased)
_index(deliveries, "request", "consumer", "request_id", where=deliveries.c.request_id.is_not(None))

experiences = Table(
    "envwire_experiences",
    metadata,
    _key("number"),
    _required("msg_id", _TEXT),
    _required("model_version", _TEXT),
    Column("episode_id", _TEXT),
    Column("step", _NUMBER),
    _required("stored_at", Double),
    _required("size", _NUMBER),
    # The UpdateReward that consumed it, and what that set.
    Column("claim", _NUMBER),
    Column("reward", Double),
    Column("run_id", _TEXT),
    Column("task_id", _TEXT),
)
_index(experiences, "id", "msg_id", unique=True)
_index(experiences, "claim", "claim", "number")
_index(experiences, "model", "model_version", "number")
_index(experiences, "episode", "episode_id", where=experiences.c.episode_id.is_not(None))
_index(experiences, "task", "task_id", "run_id", where=experiences.c.task_id.is_not(None))

claims = Table(
    "envwire_claims",
    metadata,
    _key("number"),
    Column("request_id", _TEXT),
    _required("request_digest", LargeBinary),
    # The UpdateRewardResponse, without its experiences.
    _required("answer", LargeBinary),
    _required("made_at", Double),
    # Its own, and that of the experiences that it consumed.
    _required("size", _NUMBER),
)
_index(claims, "request", "request_id", unique=True)
