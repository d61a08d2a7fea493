"""Makes the node's disk and initrd. All that can be done outside the guest is done here, where it is not emulated."""

import lzma
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from sandbox.vm import debian
from sandbox.vm.host import run

# Under emulation these cost minutes of each boot. containerd still loads its own AppArmor profile.
_MASKED_UNITS = (
    "apparmor.service",
    "getty.target",
    "ldconfig.service",
    "systemd-firstboot.service",
    "systemd-hwdb-update.service",
    "systemd-journal-catalog-update.service",
    "systemd-logind.service",
    "systemd-sysusers.service",
    "systemd-udev-trigger.service",
    "systemd-udevd-control.socket",
    "systemd-udevd-kernel.socket",
    "systemd-udevd.service",
    "timers.target",
)

_IMPORT = """
export TMPDIR=/tmp
containerd --config /images/containerd.toml &
until ctr version >/dev/null 2>&1; do kill -0 $!; sleep 0.1; done
for image in /images/*.tar; do ctr --namespace k8s.io images import "$image"; done
kill $!; wait; rm -r /images /run/containerd
"""

_INIT = """\
#!/busybox sh
/busybox insmod /disk.ko
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 /dev/vda /root
exec /busybox switch_root /root /sbin/init
"""


def make_disk(folder: Path, kubelet: Path, images: Sequence[Path], files: Mapping[str, str]) -> None:
    """Leaves disk.img, kernel and initrd in `folder`. `files` has the text of further files, by path from the root."""
    (root := folder / "root").mkdir()
    run("tar", "--extract", "--numeric-owner", "--file", debian.node_root() / "root.tar", "--directory", root)
    _import_images(root, images)
    shutil.copy(kubelet, root / "usr/local/bin")
    for name, text in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # a link could lead out of the root
        path.write_text(text)
    units = root / "etc/systemd/system"
    for unit in _MASKED_UNITS:
        (units / unit).symlink_to("/dev/null")
    (units / "multi-user.target.wants/kubelet.service").symlink_to("../kubelet.service")
    run("mkfs.ext4", "-q", "-d", root, folder / "disk.img", "8G")
    shutil.copy(next(root.glob("boot/vmlinuz-*")), folder / "kernel")
    _make_initrd(folder, root)
    shutil.rmtree(root)


def _import_images(root: Path, images: Sequence[Path]) -> None:
    """The node's own containerd unpacks them, in a chroot. Without its CRI plugin it runs nothing."""
    (root / "images").mkdir()
    for index, image in enumerate(images):
        shutil.copy(image, root / f"images/{index}.tar")
    (root / "images/containerd.toml").write_text('version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n')
    run("unshare", "--net", "--pid", "--kill-child", f"--mount-proc={root}/proc", "chroot", root, "sh", "-ec", _IMPORT)


def _make_initrd(folder: Path, root: Path) -> None:
    """Debian's takes a minute under emulation, and only the disk's module is needed."""
    tree = folder / "initrd-tree"
    for name in ("dev", "root"):
        (tree / name).mkdir(parents=True)
    shutil.copy(debian.python_base() / "busybox", tree)
    module = next(root.glob("usr/lib/modules/*/kernel/drivers/block/virtio_blk.ko.xz"))
    (tree / "disk.ko").write_bytes(lzma.decompress(module.read_bytes()))
    (tree / "init").write_text(_INIT)
    (tree / "init").chmod(0o755)
    run("sh", "-c", "find . | ./busybox cpio -o -H newc >../initrd", cwd=tree)
