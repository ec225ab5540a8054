"""The effects of each group of a mixed model."""

from tildefit_schemas.base import Number, Schema


class GroupEffects(Schema):
    """One effect, with an entry for each level of its grouping."""

    group: str
    term: str
    levels: list[str]
    estimate: list[Number]
    """The conditional modes."""
    std_error: list[Number]
    """Their standard deviations given the data and the estimated parameters."""
    coefficient: list[Number]
    """The modes plus the fixed coefficient of the same name, if there is one."""


class RandomEffects(Schema):
    rows: list[GroupEffects]
