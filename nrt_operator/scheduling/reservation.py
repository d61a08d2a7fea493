"""Room on a node that is held for a pod which is not bound yet."""

import math
from enum import IntEnum
from typing import NamedTuple

from nrt_operator.scheduling.pod_info import PodInfo


class Cause(IntEnum):
    """Why room is held, in the order in which such pods are expected at the kubelet."""

    BINDING = 0
    """The pod waits for its turn in `bind`, so it reaches the kubelet before any newcomer."""
    NOMINATION = 1
    """The pod has preempted others, and comes once they have ended."""


class Reservation(NamedTuple):
    """It binds only our own scheduler."""

    pod: PodInfo
    cause: Cause
    expires: float = math.inf
    """By the extender's clock. One that the pod's own status shows ends with that status."""

    def holds_against(self, newcomer: PodInfo) -> bool:
        """Whether the newcomer, which reaches the kubelet first, must leave this room free."""
        return newcomer.uid != self.pod.uid and self.pod.priority >= newcomer.priority


def nomination_of(pod: PodInfo) -> Reservation | None:
    """The room that the pod's status claims on its nominated node."""
    return Reservation(pod, Cause.NOMINATION) if pod.nominated_node and pod.may_pin and not pod.terminating else None
