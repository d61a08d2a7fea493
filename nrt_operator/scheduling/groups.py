"""Room for enough of a group's pods at one time, if need be by preemption.

Each search is a generator that yields after every step, so that its caller can share the event loop.
"""

from collections import deque
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import NamedTuple, TypeAlias

from nrt_operator.scheduling.budgets import Budgets
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.node_selection import HOSTNAME
from nrt_operator.scheduling.pod_info import AffinityTerm, PodInfo
from nrt_operator.scheduling.protection import Protection
from nrt_operator.scheduling.reservation import Cause
from nrt_operator.scheduling.spread import Skews
from nrt_operator.scheduling.victims import Preemption, best_preemption, preemptions, select_victims


class Member(NamedTuple):
    """A pod of the group that is not bound."""

    pod: PodInfo
    nodes: Sequence[str]
    """Those that pass the scheduler's own rules, the best first. Members of one kind share one instance."""
    kept: Mapping[str, Collection[str]] = {}
    """By node, the UIDs of the victims without which it fails those rules there."""


class Place(NamedTuple):
    """Where one member goes, and who must leave for it."""

    pod: PodInfo
    node: str
    victims: tuple[PodInfo, ...] = ()


Search: TypeAlias = Iterator[list[Place]]
"""The last that it yields is its result."""


def kind_of(pod: PodInfo) -> Hashable:
    """The scheduler's own rules take members of one kind alike. A pod with volumes or claims is one of a kind."""
    return _role_of(pod), id(pod.selection), bool(pod.volume_claims or pod.has_device_claims) and pod.uid


def _role_of(pod: PodInfo) -> Hashable:
    """Equal selections and terms are one instance."""
    return pod.shape, pod.priority, id(pod.repelled_pods), id(pod.needed_pods), pod.host_ports, pod.has_required_spread


def domain_of(node: NodeInfo, key: str) -> str | None:
    """The node's value of a topology key."""
    return node.name if key == HOSTNAME else node.traits.labels.get(key) if node.traits else None


def uniting_term(pods: Collection[PodInfo]) -> AffinityTerm | None:
    """The required affinity that ties members to each other."""
    roles = {_role_of(pod): pod for pod in pods}.values()
    return next((term for pod in roles for term in pod.needed_pods if any(map(term.matches, roles))), None)


def is_united(pod: PodInfo, term: AffinityTerm | None) -> bool:
    return term is not None and (term in pod.needed_pods or term.matches(pod))


def follows(pod: PodInfo, term: AffinityTerm | None) -> bool:
    """Whether the scheduler gives it no node until another member has one."""
    return term is not None and term in pod.needed_pods and not term.matches(pod)


def _leaders(members: Sequence[Member]) -> list[Member]:
    """Those that others follow."""
    term = uniting_term([each.pod for each in members])
    is_followed = any(follows(each.pod, term) for each in members)
    return [each for each in members if term and term.matches(each.pod)] if is_followed else []


class _Domain(NamedTuple):
    """The nodes to which one attempt confines the members that a term unites."""

    term: AffinityTerm | None = None
    nodes: Collection[str] = ()

    def nodes_of(self, member: Member) -> Iterable[str]:
        return filter(self.nodes.__contains__, member.nodes) if is_united(member.pod, self.term) else member.nodes


def nodes_beside(
    pod: PodInfo, names: Sequence[str], places: Mapping[str, Place], nodes: Mapping[str, NodeInfo]
) -> list[str]:
    """Those of the nodes that a member may take in place of its own, without shutting another member out."""
    others = [place for uid, place in places.items() if uid != pod.uid]
    roles = {_role_of(place.pod): place.pod for place in others}
    if pod.has_required_spread or is_united(pod, uniting_term([pod, *roles.values()])):
        return [name for name in names if name == places[pod.uid].node]
    keys = {role: pod.separating_keys(other) for role, other in roles.items()}
    taken = {(key, domain_of(nodes[each.node], key)) for each in others for key in keys[_role_of(each.pod)]}
    in_use = {key for key, value in taken if value}
    return [name for name in names if all((key, domain_of(nodes[name], key)) not in taken for key in in_use)]


class GroupPlanner:
    """`bound` are the members that have a node already. `names` has all nodes, also those without an object."""

    def __init__(
        self, nodes: Mapping[str, NodeInfo], names: Collection[str], protection: Protection, bound: Sequence[PodInfo]
    ) -> None:
        self.nodes, self._names, self.protection, self.bound = nodes, names, protection, bound
        self.skews = Skews()
        """As a search has found them. Without a search, no spread constraint is judged."""

    def place(self, members: Sequence[Member], needed: int, *, drained: bool = False) -> Search:
        """Places for `needed` members, or else for as many as fit. `drained` counts leaving pods as gone."""
        return self._search(members, needed, None, drained=drained)

    def preempt(self, members: Sequence[Member], needed: int, budgets: Budgets) -> Search:
        """Places for `needed` members, with their victims. It is empty unless the whole group then runs."""
        places: list[Place] = []
        for places in self._search(members, needed, budgets, drained=True):  # noqa: B007
            yield []
        yield places if len(places) == needed and self.holds(places, drained=True) else []

    def holds(self, places: Sequence[Place], *, drained: bool) -> bool:
        """Whether each member is admitted in its turn, once all the victims have ended."""
        trial = _Trial(self, [each.pod for each in places], drained=drained)
        for _, name, victims in places:
            trial.changed[name] = trial[name].without([each for each in trial[name].pods if each in victims])
        return all(trial.add(Place(pod, name)) for pod, name, _ in places)

    def _search(self, members: Sequence[Member], needed: int, budgets: Budgets | None, *, drained: bool) -> Search:
        """The members with the fewest nodes go first. Since the best packing is too costly to find, it tries a few."""
        hardest_first = sorted(members, key=lambda each: (len(each.nodes), -each.pod.demand.whole.cpus))
        orders = [hardest_first, hardest_first[::-1]][: len({id(each.nodes) for each in members})]
        spreads = any(each.pod.has_preferences or each.pod.has_required_spread for each in members)
        best: list[Place] = []
        if leaders := _leaders(members):
            orders = [[leaders[0], *(each for each in order if each is not leaders[0])] for order in orders]
        for pod in {each.pod.spread_constraints: each.pod for each in members}.values():
            yield from (best for _ in self.skews.count(pod, (self.nodes[name] for name in list(self._names))))
        for domain, order in product(self._domains(members), orders):
            trial = _Trial(self, [each.pod for each in members], drained=drained)
            yield from (best for _ in trial.fill(order, needed, domain, spreads=spreads))
            if budgets:
                yield from (best for _ in trial.preempt(order, needed, domain, budgets))
            if len(best := max(best, trial.places, key=len)) == needed:
                break
        yield best

    def _domains(self, members: Sequence[Member]) -> list[_Domain]:
        if (term := uniting_term([each.pod for each in members])) is None:
            return [_Domain()]
        domains: dict[str | None, set[str]] = {}
        for name in {name for nodes in {id(each.nodes): each.nodes for each in members}.values() for name in nodes}:
            domains.setdefault(domain_of(self.nodes[name], term.key), set()).add(name)
        taken = {domain_of(self.nodes[str(pod.node)], term.key) for pod in self.bound if term.matches(pod)}
        return [_Domain(term, domains[value]) for value in sorted(filter(None, domains)) if value in taken or not taken]


class _Trial:
    """One attempt. It sees the nodes without the room that is reserved for the group's own pods."""

    def __init__(self, planner: GroupPlanner, pods: Collection[PodInfo], *, drained: bool) -> None:
        self._planner, self._drained, self._own = planner, drained, {pod.uid for pod in pods}
        self._skews, self._term = planner.skews.copy(), uniting_term(pods)
        self._has_leader = False
        self.changed: dict[str, NodeInfo] = {}
        self._at_the_latest: dict[str, NodeInfo] = {}
        self.places: list[Place] = []
        self._occupied: dict[Hashable, tuple[PodInfo, list[str]]] = {}
        """For each role, one such pod and the nodes that have one."""
        for pod in planner.bound:
            self._note(pod, str(pod.node))

    def __getitem__(self, name: str) -> NodeInfo:
        if name not in self.changed:
            node = self._planner.nodes[name]
            others = tuple(each for each in node.reservations if each.pod.uid not in self._own)
            node = replace(node, reservations=others).without([each for each in node.pods if each.uid in self._own])
            if node.usage is None and not self._planner.protection.needs_object(node.traits):
                node = replace(node, usage=node.totals)
            self.changed[name] = node.drained() if self._drained else node
        return self.changed[name]

    def add(self, place: Place) -> bool:
        pod, name, victims = place
        node = self[name].without(victims) if victims else self[name]
        if not (self._may_use(pod, node) and self._has_room(node, pod)):
            return False
        # Members get other zones if they come after the leaving pods have ended, or after the pods with volumes.
        earlier = [each.pod for each in node.reservations if each.cause == Cause.VOLUMES]
        if earlier or (node.reservations and node.has_leaving_pods):
            later = self._at_the_latest.get(name) or reduce(NodeInfo.with_pod, earlier, node.drained())
            if not self._has_room(later, pod):
                return False
            self._at_the_latest[name] = later.with_pod(pod)
        self.changed[name] = node.with_pod(pod)
        self.places.append(place)
        self._skews.add(pod, node)
        self._note(pod, name)
        return True

    def fill(self, members: Sequence[Member], needed: int, domain: _Domain, *, spreads: bool) -> Iterator[None]:
        queues: dict[int, deque[str]] = {}
        for member in members:
            if (queue := queues.get(id(member.nodes))) is None:
                usable = (name for name in domain.nodes_of(member) if name not in member.kept)
                queue = queues[id(member.nodes)] = deque(usable)
            skewed = 0
            while skewed < len(queue) and len(self.places) < needed:
                yield
                if not self._skews.allows(member.pod, self[queue[0]]):  # its turn comes once other domains have more
                    queue.rotate(-1)
                    skewed += 1
                    continue
                if self.add(Place(member.pod, queue[0])):
                    queue.rotate(-1 if spreads else 0)
                    break
                queue.popleft()

    def preempt(self, members: Sequence[Member], needed: int, domain: _Domain, budgets: Budgets) -> Iterator[None]:
        placed = {each.pod.uid for each in self.places}
        options: dict[int, dict[str, Preemption | None]] = {}
        for member in (each for each in members if each.pod.uid not in placed and each.pod.may_preempt):
            if len(self.places) == needed:
                return
            if (plans := options.get(id(member.nodes))) is None:
                plans = options[id(member.nodes)] = {}
                nodes = (self[name] for name in domain.nodes_of(member))
                usable = (node for node in nodes if self._may_use(member.pod, node) and not node.has_starting_group)
                enough = len(member.nodes) if member.pod.spread_constraints else needed
                for plan in preemptions(usable, member.pod, budgets, member.kept, at_least=enough):
                    plans |= {plan.node: plan} if plan else {}
                    yield
            while plan := best_preemption(
                each for name, each in plans.items() if self._skews.allows(member.pod, self[name])
            ):
                yield
                # Earlier members may have taken some of this node.
                now = select_victims(self[plan.node], member.pod, budgets, member.kept.get(plan.node, ()))
                plans[plan.node] = now
                if (
                    now == plan
                    and not self._takes_a_member(plan)
                    and self.add(Place(member.pod, plan.node, plan.victims))
                ):
                    plans[plan.node] = select_victims(self[plan.node], member.pod, budgets)
                    break
                if now == plan:
                    plans[plan.node] = None

    def _takes_a_member(self, plan: Preemption) -> bool:
        return not {each.uid for each in plan.victims}.isdisjoint(pod.uid for pod in self._planner.bound)

    def _has_room(self, node: NodeInfo, pod: PodInfo) -> bool:
        if not node.has_totals(pod):
            return False
        if pod.must_align and node.report.state is None:
            return False
        return self._planner.protection.lets_go(pod, node, node.judge_managers(pod))

    def _note(self, pod: PodInfo, name: str) -> None:
        self._has_leader |= bool(self._term and self._term.matches(pod))
        self._occupied.setdefault(_role_of(pod), (pod, []))[1].append(name)

    def _may_use(self, pod: PodInfo, node: NodeInfo) -> bool:
        for other, names in self._occupied.values():
            for key in pod.separating_keys(other):
                value = domain_of(node, key)
                if key == HOSTNAME and node.name in names:
                    return False
                if (
                    key != HOSTNAME
                    and value
                    and any(domain_of(self._planner.nodes[each], key) == value for each in names)
                ):
                    return False
        return not node.obstacle(pod) and (self._has_leader or not follows(pod, self._term))
