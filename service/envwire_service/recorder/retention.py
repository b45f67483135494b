"""One pass that removes old records, oldest first, in short transactions."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Column, ColumnElement, Table, func, select

from envwire_service.recorder import consumers, groups, schema
from envwire_service.recorder.database import Database, Write
from envwire_service.recorder.filters import ITS_CLAIM, SCORED
from envwire_service.recorder.paging import AnyRow
from envwire_service.recorder.schema import (
    State,
    claims,
    consumed,
    deliveries,
    episodes,
    experiences,
)
from envwire_service.runs import runs

# Trimming to this much of the size limit leaves room for what comes before the next pass.
TRIM_TO = 0.8
# A consumed experience stays this long after it was last asked for, for its reply and a resend.
CLAIM_GRACE_SECONDS = 60
# One transaction deals with this many rows, and with this many bytes unless its first has more.
STRIDE = 1000
STRIDE_BYTES = 16 << 20

# Deals with the records from one number to another, and says whether later ones may be due.
_Step = Callable[[Write, int, int], bool]


@dataclass(frozen=True)
class Policy:
    max_age: float | None
    max_size: int | None
    drop_undelivered: bool
    group_timeout: float


class Sweep:
    """`dropped` counts the undelivered records that it removed; `spared` says if it left any."""

    def __init__(self, database: Database, policy: Policy) -> None:
        self._database = database
        self._policy = policy
        self.dropped: Counter[str] = Counter()
        self.spared = False

    def run(self) -> Iterator[object]:
        """Yield between transactions. Episodes and experiences take turns to make room."""
        with self._database.write() as write:
            groups.seal_overdue(write, self._policy.group_timeout)
        yield from itertools.zip_longest(
            self._walk(episodes.c.parcel, partial(self._parcels, undelivered=False)),
            self._walk(claims.c.number, self._claims),
        )
        unclaimed = self._walk(experiences.c.number, self._unclaimed)
        if self._policy.drop_undelivered:
            parcels = self._walk(episodes.c.parcel, partial(self._parcels, undelivered=True))
            yield from itertools.zip_longest(parcels, unclaimed)
        else:
            yield from unclaimed

    def _walk(self, key: Column[int], step: _Step) -> Iterator[None]:
        ahead = select(key, key.table.c.size).order_by(key).limit(STRIDE)
        last = 0
        while True:
            with self._database.write() as write:
                if not (rows := write.connection.execute(ahead.where(key > last)).all()):
                    return
                stretch = next(runs(rows, lambda row: row.size, STRIDE_BYTES))
                first, last = stretch[0][0], stretch[-1][0]
                if not step(write, first, last):
                    return
            yield

    def _is_due(self, write: Write, since: float) -> bool:
        too_old = write.now - since > (self._policy.max_age or math.inf)
        return too_old or write.size > TRIM_TO * (self._policy.max_size or math.inf)

    def _parcels(self, write: Write, first: int, last: int, *, undelivered: bool) -> bool:
        for consumer in consumers.read_all(write.connection):
            consumer.queue_up_to(write, last)
        queued = defaultdict(list)
        query = select(deliveries).where(deliveries.c.parcel.between(first, last))
        for row in write.connection.execute(query):
            queued[row.parcel].append(row)

        doomed = []
        owed: Counter[int] = Counter()
        due = True
        for parcel in _summarise_parcels(write, first, last):
            if not (due := self._is_due(write, parcel.stored_at)):
                break
            its_own = queued[parcel.number]
            waiting = [row.consumer for row in its_own if row.state != State.ACKNOWLEDGED]
            # A score that no consumer wants today may be for one that has yet to connect.
            if waiting or (parcel.scored and not its_own):
                if not undelivered or any((row.leased_until or 0) > write.now for row in its_own):
                    self.spared = True
                    continue
                self.dropped["episodes"] += parcel.episodes
                owed.update(waiting)
            doomed.append(parcel.number)
            write.size -= int(parcel.size)
        _remove_parcels(write, doomed, owed)
        return due

    def _claims(self, write: Write, first: int, last: int) -> bool:
        query = select(*claims.c["number", "made_at", "asked_at", "size"]).order_by(claims.c.number)
        rows = write.connection.execute(query.where(claims.c.number.between(first, last))).all()
        doomed = []
        due = True
        for row in rows:
            is_young = write.now - row.made_at < CLAIM_GRACE_SECONDS
            due = not is_young and self._is_due(write, row.made_at)
            if not due:
                break
            if write.now - row.asked_at >= CLAIM_GRACE_SECONDS:
                doomed.append(row.number)
                write.size -= row.size
        _remove(write, consumed, consumed.c.claim.in_(doomed), experiences, schema.payloads)
        _remove(write, claims, claims.c.number.in_(doomed))
        return due

    def _unclaimed(self, write: Write, first: int, last: int) -> bool:
        query = select(*experiences.c["number", "stored_at", "size"], ITS_CLAIM.label("claim"))
        query = query.where(experiences.c.number.between(first, last))
        doomed = []
        due = True
        for row in write.connection.execute(query.order_by(experiences.c.number)).all():
            if not (due := self._is_due(write, row.stored_at)):
                break
            if row.claim:
                continue
            if not self._policy.drop_undelivered:
                self.spared = True
                return False
            doomed.append(row.number)
            write.size -= row.size
        self.dropped["experiences"] += len(doomed)
        _remove(write, experiences, experiences.c.number.in_(doomed), schema.payloads)
        return due


def _summarise_parcels(write: Write, first: int, last: int) -> list[AnyRow]:
    query = select(
        episodes.c.parcel.label("number"),
        func.max(episodes.c.stored_at).label("stored_at"),
        func.sum(episodes.c.size).label("size"),
        func.count().label("episodes"),
        func.count().filter(episodes.c.outcome.in_(SCORED)).label("scored"),
    ).where(episodes.c.parcel.between(first, last))
    return list(
        write.connection.execute(query.group_by(episodes.c.parcel).order_by(episodes.c.parcel))
    )


def _remove_parcels(write: Write, parcels: list[int], owed: Counter[int]) -> None:
    attached = (schema.payloads, schema.tags, schema.late_rewards)
    _remove(write, episodes, episodes.c.parcel.in_(parcels), *attached)
    _remove(write, deliveries, deliveries.c.parcel.in_(parcels))
    for consumer, count in owed.items():
        update = schema.consumers.update().where(schema.consumers.c.id == consumer)
        write.connection.execute(update.values(dropped=schema.consumers.c.dropped + count))


def _remove(write: Write, table: Table, doomed: ColumnElement[bool], *attached: Table) -> None:
    """Delete rows, and those of other tables that have their numbers."""
    for other in attached:
        numbers = select(table.c.number).where(doomed)
        write.connection.execute(other.delete().where(other.c.number.in_(numbers)))
    write.connection.execute(table.delete().where(doomed))
