"""When an extender has its kube-scheduler give up the Lease."""

from types import SimpleNamespace

from tests.support.simulation.world import World


def test_only_a_leader_that_has_long_had_no_copy_of_the_cluster_gives_way():
    world = World()

    async def gives_way():
        return [bool(each.extender.why_not_lead()) for each in world.replicas.values()]

    try:
        world.advance(2)
        for replica in world.replicas.values():
            replica.extender.reflectors.append(SimpleNamespace(live=False))
        world.advance(10)
        assert world.loop.run_until_complete(gives_way()) == [False, False]
        world.advance(10)
        assert world.loop.run_until_complete(gives_way()) == [True, False]
    finally:
        world.close()
