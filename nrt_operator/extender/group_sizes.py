"""How many of a group's pods must start together."""

from collections.abc import Callable
from typing import NoReturn

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.discovery import MissingCrdError, is_served
from nrt_operator.cluster.informer import Informer
from nrt_operator.cluster.kinds import POD_GROUPS, Kind
from nrt_operator.errors import InputError
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.scheduling.membership import Membership, group_size
from nrt_operator.service.clock import Clock
from nrt_operator.service.reflector import Reflector


def _min_member(body: Json) -> str:
    return str((body.get("spec") or {}).get("minMember", ""))


class GroupSizes:
    """Follows the PodGroups of scheduler-plugins, where their CRD exists. `on_change` gets a group, or None for all."""

    failure = None

    def __init__(self, cluster: Cluster, clock: Clock, on_change: Callable[[str | None], None]) -> None:
        self._cluster = cluster
        self.informer = Informer(POD_GROUPS, _min_member, lambda key, *_: on_change(key))
        self._reflector = Reflector(
            cluster, self.informer, lambda: on_change(None), discover=self._discover, clock=clock
        )

    @property
    def live(self) -> bool:
        """Whether it has had an answer. Annotations serve where the PodGroups cannot be read."""
        return self._reflector.has_synced or self._reflector.failure is not None

    async def run(self) -> NoReturn:
        await self._reflector.run()

    def of(self, membership: Membership) -> int:
        """Raises InputError with the reason to show."""
        failure = self._reflector.failure
        has_no_crd = isinstance(failure, MissingCrdError)
        if not has_no_crd and (given := self.informer.items.get(membership.group)) is not None:
            return group_size(given, "the minMember of its PodGroup")
        if membership.annotated_size is not None:
            return group_size(membership.annotated_size, f"the annotation {names.MIN_MEMBER_ANNOTATION}")
        lack = f"its PodGroup cannot be read ({failure})" if failure and not has_no_crd else "it has no PodGroup"
        raise InputError(lack, f"give its size in the annotation {names.MIN_MEMBER_ANNOTATION}")

    async def _discover(self) -> Kind:
        if not await is_served(self._cluster, POD_GROUPS):
            raise MissingCrdError("the cluster has no PodGroups")
        return POD_GROUPS
