"""What tools may ask of any fit, with the answers that most model kinds give."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from statreg.solvers.families import Family


class Traits:
    """A kind that differs overrides a member, with a field or a property. `core/protocols.py` describes each."""

    family: "Family | None" = None
    response_levels: tuple[str, ...] | None = None
    is_pooled = False
    searched = False

    @property
    def is_bias_corrected(self) -> bool:
        return False

    @property
    def absorbed(self) -> tuple[str, ...]:
        return ()

    @property
    def is_least_squares(self) -> bool:
        return False

    @property
    def chosen(self) -> Any:
        return self

    @property
    def parts(self) -> tuple[Any, ...]:
        return (self,)

    def row_influence(self) -> dict[str, Any] | None:
        return None
