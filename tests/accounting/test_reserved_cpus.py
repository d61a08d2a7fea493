from nrt_operator.accounting.cpus import reserved_cpus
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.machine import Cpu, Machine, NumaZone


def test_a_reservation_fills_one_zone_first_where_the_zones_of_a_socket_interleave():
    cpus = {cpu: Cpu(cpu, core=cpu % 16, socket=cpu % 2) for cpu in range(32)}
    zones = tuple(NumaZone(zone, frozenset(range(zone, 32, 4)), 2**36, {}, {}) for zone in range(4))
    assert reserved_cpus(Machine(zones, cpus), KubeletConfig(kube_reserved={"cpu": 4})) == {0, 16, 4, 20}
