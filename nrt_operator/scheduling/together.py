"""Whether all the pods of a job with several roles fit into the cluster at once."""

from collections.abc import Mapping, Sequence
from itertools import islice, permutations
from typing import NamedTuple

from nrt_operator.scheduling.replicas import NodeReplicas, spread
from nrt_operator.scheduling.snapshot import Snapshot
from nrt_operator.scheduling.workloads import Role

MOST_ORDERS = 6


class Together(NamedTuple):
    """The best placement that was found for a whole job."""

    by_role: Sequence[Mapping[str, NodeReplicas]]
    """In the order of the roles, and then by node."""
    fits: bool
    certain: bool
    """False if each role fits by itself, and only the search has found no way to place them all."""

    @property
    def placed(self) -> list[int]:
        return [sum(each.count for each in by_node.values()) for by_node in self.by_role]


def place_together(snapshot: Snapshot, roles: Sequence[Role]) -> Together:
    """Tries the roles in a few orders, both packed and spread, since the best packing is too costly to find."""
    nodes = [node.name for node in snapshot]

    def attempt(order: Sequence[int], fill: bool) -> Together:
        with snapshot.trial():
            placed = {each: spread(snapshot, roles[each].pod, roles[each].replicas, nodes, fill=fill) for each in order}
        tried = Together([placed.get(index, {}) for index in range(len(roles))], False, True)
        return tried._replace(fits=all(tried.placed[index] == roles[index].replicas for index in order))

    # The roles with the fewest nodes to choose from go first, and of those the largest.
    choices = [sum(node.judge(role.pod).admitted for node in snapshot) for role in roles]
    hardest_first = sorted(range(len(roles)), key=lambda index: (choices[index], -roles[index].pod.demand.whole.cpus))
    best = attempt(hardest_first, True)
    if best.fits or not all(attempt([index], True).fits for index in hardest_first):
        return best
    for order in islice(permutations(hardest_first), MOST_ORDERS):
        for fill in (False, True):
            best = max(best, attempt(order, fill), key=lambda each: sum(each.placed))
            if best.fits:
                return best
    return best._replace(certain=False)
