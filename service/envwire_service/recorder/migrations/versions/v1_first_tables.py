"""The first tables."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, SmallInteger, Text, text

revision = "1"
down_revision = None

_NUMBER = BigInteger().with_variant(Integer(), "sqlite")


def upgrade() -> None:
    _table("ledger", {}, {"last_number": _NUMBER, "size": _NUMBER})
    op.execute("INSERT INTO envwire_ledger VALUES (0, 0)")
    _table("payloads", {"number": _NUMBER}, {"payload": LargeBinary})

    _table(
        "episodes",
        {"number": _NUMBER},
        {
            "episode_id": Text,
            "environment": Text,
            "task": Text,
            "group_id": Text,
            "group_size": _NUMBER,
            "outcome": SmallInteger,
            "reward": Double,
            "stored_at": Double,
            "size": _NUMBER,
            "parcel": _NUMBER,
        },
        optional=("group_id", "parcel"),
    )
    _index("episodes", "id", "episode_id", unique=True)
    _index("episodes", "parcel", "parcel", "number")
    _index("episodes", "group", "group_id", "parcel", having="group_id")
    _table("tags", {"number": _NUMBER, "name": Text}, {"tag": Text})
    _table("late_rewards", {"number": _NUMBER, "name": Text}, {"reward": Double})

    _table(
        "consumers",
        {"id": _NUMBER},
        {"name": Text, "filter": LargeBinary, "last_parcel": _NUMBER, "dropped": _NUMBER},
    )
    _index("consumers", "name", "name", unique=True)
    _table(
        "deliveries",
        {"parcel": _NUMBER, "consumer": _NUMBER},
        {
            "state": SmallInteger,
            "attempt": _NUMBER,
            "size": _NUMBER,
            "leased_until": Double,
            "request_id": Text,
        },
        optional=("leased_until", "request_id"),
    )
    _index("deliveries", "queue", "consumer", "state", "parcel")
    _index("deliveries", "expiry", "consumer", "leased_until", having="leased_until")
    _index("deliveries", "request", "consumer", "request_id", having="request_id")

    _table(
        "experiences",
        {"number": _NUMBER},
        {
            "msg_id": Text,
            "model_version": Text,
            "episode_id": Text,
            "step": _NUMBER,
            "stored_at": Double,
            "size": _NUMBER,
        },
        optional=("episode_id", "step"),
    )
    _index("experiences", "id", "msg_id", unique=True)
    _index("experiences", "model", "model_version", "number")
    _index("experiences", "episode", "episode_id", having="episode_id")
    _table(
        "claims",
        {"number": _NUMBER},
        {
            "request_id": Text,
            "request_digest": LargeBinary,
            "reward": Double,
            "run_id": Text,
            "task_id": Text,
            "answer": LargeBinary,
            "made_at": Double,
            "asked_at": Double,
            "size": _NUMBER,
        },
        optional=("request_id",),
    )
    _index("claims", "request", "request_id", unique=True)
    _index("claims", "task", "task_id", "run_id")
    _table("consumed", {"number": _NUMBER}, {"claim": _NUMBER})
    _index("consumed", "claim", "claim", "number")


def _table(
    name: str, key: dict[str, Any], rest: dict[str, Any], optional: tuple[str, ...] = ()
) -> None:
    op.create_table(
        f"envwire_{name}",
        *(Column(each, kind, primary_key=True, autoincrement=False) for each, kind in key.items()),
        *(Column(each, kind, nullable=each in optional) for each, kind in rest.items()),
    )


def _index(table: str, name: str, *columns: str, unique: bool = False, having: str = "") -> None:
    where = text(f"{having} IS NOT NULL") if having else None
    op.create_index(
        f"envwire_{table}_{name}",
        f"envwire_{table}",
        columns,
        unique=unique,
        sqlite_where=where,
        postgresql_where=where,
    )
