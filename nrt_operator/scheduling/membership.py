"""A pod's place in a group, whose pods start together or not at all."""

import re
import sys
from typing import NamedTuple

from nrt_operator.errors import InputError
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.text.printable import quoted

MAX_MEMBERS = 2000


class Membership(NamedTuple):
    """What a pod says of its group."""

    group: str
    """As `namespace/name`."""
    annotated_size: str | None
    owner: str | None
    """The UID of the pod's controller. It tells this run's finished pods from those of an earlier one."""


def membership_of(metadata: Json, owner: Json | None) -> Membership | None:
    if not (name := (metadata.get("labels") or {}).get(names.GROUP_LABEL)):
        return None
    size = (metadata.get("annotations") or {}).get(names.MIN_MEMBER_ANNOTATION)
    return Membership(
        sys.intern(f"{metadata.get('namespace') or 'default'}/{name}"),
        None if size is None else str(size)[:100],
        sys.intern(str(owner.get("uid"))) if owner else None,
    )


def group_size(given: str, source: str) -> int:
    """Raises InputError, which names the `source`, unless it is a whole number within the limit."""
    if not re.fullmatch(r"\+?[0-9]+", given.strip()) or not 0 < int(given) <= MAX_MEMBERS:
        raise InputError(f"{source} is {quoted(given)}", f"give a whole number from 1 to {MAX_MEMBERS:,}")
    return int(given)
