"""The guest's hardware, addresses and settings."""

import json
from pathlib import Path

from sandbox.vm.images import BUSYBOX

NODE_NAME = "numa"
API_ADDRESS = "10.96.0.1"
"""The host's end of the link. It is also the address of the `kubernetes` Service, so pods reach it by routing."""
NODE_ADDRESS = "10.96.0.2"
POD_NETWORK = "10.244.0.0/24"
TAP = "tap0"
RESERVED_CPU = 0
RESERVED_MEMORY_MIB = 512
"""In the first NUMA zone."""

_KERNEL_ARGUMENTS = (
    "console=ttyS0 net.ifnames=0 hugepagesz=2M hugepages=0:32,1:64 "
    # The rest only saves emulated time.
    "quiet mitigations=off nowatchdog cryptomgr.notests init_on_alloc=0 numa_balancing=disable norandmaps audit=0 "
    "transparent_hugepage=never systemd.setenv=GOGC=800 systemd.setenv=GOMAXPROCS=2"
)


def qemu_command(folder: Path) -> list[str]:
    """Two NUMA zones of 3 and 2 GiB, each a socket with one core of two threads. `make_disk` fills `folder`."""
    options = {
        "-display": ["none"],
        "-serial": ["stdio"],
        "-machine": ["q35"],
        # With several host threads, QEMU 7.2 panics the guest (Oops: int3) as the kernel patches its own code.
        "-accel": ["tcg,thread=single,tb-size=1024"],
        "-cpu": ["Westmere,+pdpe1gb"],
        "-smp": ["4,sockets=2,cores=1,threads=2"],
        "-m": ["5G"],
        "-object": ["memory-backend-ram,id=m0,size=3G", "memory-backend-ram,id=m1,size=2G"],
        "-numa": ["node,nodeid=0,cpus=0-1,memdev=m0", "node,nodeid=1,cpus=2-3,memdev=m1", "dist,src=0,dst=1,val=21"],
        "-drive": [f"file={folder}/disk.img,format=raw,if=virtio,cache=unsafe"],
        "-netdev": [f"tap,id=net,ifname={TAP},script=no,downscript=no"],
        "-device": ["virtio-rng-pci", "virtio-net-pci,netdev=net,romfile="],
        "-kernel": [f"{folder}/kernel"],
        "-initrd": [f"{folder}/initrd"],
        "-append": [_KERNEL_ARGUMENTS],
    }
    words = [word for option, values in options.items() for value in values for word in (option, value)]
    return ["qemu-system-x86_64", "-nodefaults", *words]


def config_files(api_port: int) -> dict[str, str]:
    """The text of each, by its path from the root. The kubelet's files are where kubeadm puts them."""
    bridge = {
        "type": "bridge",
        "bridge": "cni0",
        "isGateway": True,
        "ipam": {"type": "host-local", "subnet": POD_NETWORK, "routes": [{"dst": "0.0.0.0/0"}]},
    }
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": "/etc/kubernetes/ca.crt"}},
        "cgroupDriver": "systemd",
        "cpuManagerPolicy": "static",
        "memoryManagerPolicy": "Static",
        "topologyManagerPolicy": "single-numa-node",
        "reservedSystemCPUs": str(RESERVED_CPU),
        "evictionHard": {"memory.available": "100Mi"},
        "systemReserved": {"memory": f"{RESERVED_MEMORY_MIB - 100}Mi"},
        "reservedMemory": [{"numaNode": 0, "limits": {"memory": f"{RESERVED_MEMORY_MIB}Mi"}}],
        "makeIPTablesUtilChains": False,
    }
    return {
        "etc/hostname": f"{NODE_NAME}\n",
        "etc/hosts": f"127.0.0.1 localhost {NODE_NAME}\n",
        "etc/resolv.conf": "",
        "etc/cni/net.d/10-bridge.conflist": json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}),
        "etc/containerd/config.toml": _CONTAINERD,
        "etc/systemd/system/link.service": _LINK_UNIT.format(api_port=api_port),
        "etc/systemd/system/kubelet.service": _KUBELET_UNIT,
        "var/lib/kubelet/config.yaml": json.dumps(kubelet),
    }


_CONTAINERD = f"""\
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{BUSYBOX}"
  cni.bin_dir = "/usr/lib/cni"
  containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
  containerd.runtimes.runc.options.SystemdCgroup = true
"""

# The last line does the one job of kube-proxy that the pods need.
_LINK_UNIT = f"""\
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=modprobe virtio_net
ExecStart=ip address add {NODE_ADDRESS}/24 dev eth0
ExecStart=ip link set eth0 up
ExecStart=ip route add default via {API_ADDRESS}
ExecStart=iptables -t nat -A PREROUTING -p tcp -d {API_ADDRESS} --dport 443 -j DNAT --to-destination :{{api_port}}
"""

_KUBELET_UNIT = f"""\
[Unit]
Requires=link.service
After=link.service containerd.service
[Service]
ExecStart=/usr/local/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \\
  --node-ip={NODE_ADDRESS} --housekeeping-interval=60s
Restart=always
RestartSec=3
"""
