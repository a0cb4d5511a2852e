"""The error that a user can mend, and the ways that such errors are worded."""

import difflib
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import BaseModel

NAMES_SHOWN = 30


class GoalrecError(ValueError):
    """A mistake in the input. The message names the cause and the mend; the command line exits with 2."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> GoalrecError:
    """The error for a name that is none of `known`, with the nearest of them as a hint."""
    choices = list(known)
    nearest = difflib.get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(choices[:NAMES_SHOWN]) + (", ..." if len(choices) > NAMES_SHOWN else "")
    return GoalrecError(f"Unknown {kind} {name!r}.{hint} Choose from: {listed or '(none)'}.")


def parse_options[Options: BaseModel](
    schema: type[Options], values: Mapping[str, object], kind: str = "option"
) -> Options:
    """Validate `values` as a Pydantic model, and word the first fault as one `GoalrecError`."""
    from pydantic import ValidationError  # Deferred: `goalrec --help` imports this module.

    try:
        return schema.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden" and len(fault["loc"]) == 1:
            raise unknown_name(kind, where, schema.model_fields) from None
        cause = fault["msg"].removeprefix("Value error, ").rstrip(".")
        given = f" (got {str(fault['input'])[:80]!r})" if where and fault["type"] != "missing" else ""
        raise GoalrecError(f"Bad {kind}{f' {where!r}' if where else ''}: {cause}{given}.") from None
