"""Stored models, and the aliases that stand for them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sqlalchemy as sql

from tildefit.errors import Problem, quote, require_quota
from tildefit.settings import limits
from tildefit.store.collection import Collection, is_name, read_page
from tildefit.store.rows import ALIASES, MODELS, is_live
from tildefit_schemas.service import PageQuery
from tildefit_schemas.stored import Alias


class Models(Collection):
    @cached_property
    def _resolution(self) -> sql.Executable:
        """Built once, since every prediction runs it."""
        tenant, name = sql.bindparam("tenant", type_=sql.String), sql.bindparam("name", type_=sql.String)
        aliased = sql.select(ALIASES.c.model).where(ALIASES.c.tenant == tenant, ALIASES.c.name == name)
        is_named = MODELS.c.id == sql.func.coalesce(aliased.scalar_subquery(), name)
        return sql.select(MODELS.c.id).where(is_named, self.owned_by(tenant))

    def resolve(self, tenant: str, name: str) -> str:
        """The id of the model that an id or an alias names now."""
        with self.database.connection() as connection:
            return self.resolve_in(connection, tenant, name)

    def resolve_in(self, connection: sql.Connection, tenant: str, name: str) -> str:
        if not is_name(name) or not (found := connection.scalar(self._resolution, {"tenant": tenant, "name": name})):
            raise self.not_found(name)
        return found

    def find(self, tenant: str, name: str) -> Any:
        while True:  # an alias may move on, and its last model be deleted, between the two look-ups
            if found := self.database.rows(MODELS.select().where(MODELS.c.id == self.resolve(tenant, name))):
                return found[0]


@dataclass(frozen=True)
class Aliases:
    """An alias goes when its model does."""

    models: Models

    def point(self, tenant: str, name: str, model: str) -> Alias:
        with self.models.database.transaction() as connection:
            alias = Alias(name=name, model=self.models.resolve_in(connection, tenant, model))
            if not connection.execute(ALIASES.update().where(_is(tenant, name)).values(model=alias.model)).rowcount:
                count = connection.execute(sql.select(sql.func.count()).where(ALIASES.c.tenant == tenant)).scalar_one()
                require_quota(limits(), "aliases", count + 1, "Delete those that you do not need.")
                connection.execute(ALIASES.insert().values(tenant=tenant, name=name, model=alias.model))
        return alias

    def describe(self, tenant: str, name: str) -> str:
        if not is_name(name) or not (found := self.models.database.rows(_LIVE.where(_is(tenant, name)))):
            raise Problem("not_found", f"There is no alias {quote(name)}. GET /v1/aliases lists yours.")
        return _described(found[0])

    def page(self, tenant: str, query: PageQuery) -> bytes:
        statement = _LIVE.where(ALIASES.c.tenant == tenant)
        return read_page(self.models.database, statement, ALIASES.c.name, query, _described)

    def delete(self, tenant: str, name: str) -> None:
        self.describe(tenant, name)
        with self.models.database.transaction() as connection:
            connection.execute(ALIASES.delete().where(_is(tenant, name)))


_LIVE = sql.select(ALIASES).join(MODELS).where(is_live(MODELS))


def _is(tenant: str, name: str) -> sql.ColumnElement[bool]:
    return (ALIASES.c.tenant == tenant) & (ALIASES.c.name == name)


def _described(row: Any) -> str:
    return Alias(name=row.name, model=row.model).model_dump_json()
