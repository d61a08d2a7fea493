"""The images that the node holds. It can reach no registry, so each is built here, and cached by what goes into it."""

import hashlib
import shutil
import ssl
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import yaml

from sandbox import cache
from sandbox.cache import _cached
from sandbox.vm import debian
from sandbox.vm.host import check_host, run, step

PROJECT = Path(__file__).resolve().parents[2]
REPOSITORY = "localhost/nrt-operator"
BUSYBOX = "localhost/busybox:1"
"""Both the pause image and the workload."""
RELEASED = "1d12245"
"""The commit of the last release, and the tag of its image."""
_LOADER = Path("/lib64/ld-linux-x86-64.so.2")


class Buildah:
    """Runs buildah on a store of its own, so that the host's images are left alone."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __call__(self, *arguments: str | Path) -> str:
        store = f"--root={self.folder}/store", f"--runroot={self.folder}/run", "--storage-driver=vfs"
        return run("buildah", *store, *arguments)

    def from_files(self, name: str, source: Path, target: str, *config: str) -> None:
        """Makes an image of a file, a folder or a tar archive."""
        container = self("from", "scratch")
        self("add", "--quiet", container, source, target)
        self("config", *config, container)
        self("commit", "--quiet", "--rm", container, name)


def build_images() -> list[Path]:
    """Returns the archives. Builds the node's root file system meanwhile, since that is as slow."""
    check_host()
    chart = yaml.safe_load((PROJECT / "charts/nrt-operator/Chart.yaml").read_text())
    with ThreadPoolExecutor() as pool:
        root = pool.submit(debian.node_root)
        builds = [
            pool.submit(_product, "current", PROJECT, chart["appVersion"]),
            pool.submit(_product, "released", released_source(), RELEASED),
            pool.submit(_busybox),
            pool.submit(_kube_scheduler),
        ]
        root.result()
        return [build.result() for build in builds]


def released_source() -> Path:
    """The project's files as they were at the last release, from its git history."""

    def export(folder: Path) -> None:
        with tempfile.NamedTemporaryFile() as archive:
            run("git", "archive", f"--output={archive.name}", RELEASED, cwd=PROJECT)
            run("tar", "--extract", "--file", archive.name, "--directory", folder)

    return _cached(f"vm-source-{RELEASED}", export)


def _product(role: str, source: Path, tag: str) -> Path:
    base = debian.python_base()
    return _archive(role, f"{REPOSITORY}:{tag}", _build_context(source), partial(_build_dockerfile, source, base))


def _build_dockerfile(source: Path, base: Path, buildah: Buildah, name: str) -> None:
    path = "--env=PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
    buildah.from_files("localhost/python", base / "root.tar", "/", path, "--env=LANG=C.UTF-8")
    # Behind a proxy or a mirror, pip needs the host's certificate authorities. They end up in no layer.
    authorities = ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
    bundle, pip_config = "/etc/ssl/certs/ca-certificates.crt", buildah.folder / "pip.conf"
    pip_config.write_text(f"[global]\ncert = {bundle}\n")
    buildah(
        "build",
        "--isolation=chroot",
        "--pull-never",
        "--build-arg=BASE=localhost/python",
        f"--volume={authorities}:{bundle}:ro",
        f"--volume={pip_config}:/etc/pip.conf:ro",
        f"--tag={name}",
        source,
    )


def _build_context(source: Path) -> list[Path]:
    """The Dockerfile, and the files that .dockerignore lets through."""
    allowed = [source / line[1:] for line in (source / ".dockerignore").read_text().split() if line.startswith("!")]
    paths = (path for top in allowed for path in (top, *top.rglob("*")))
    return [source / "Dockerfile", *sorted(p for p in paths if p.is_file() and "__pycache__" not in p.parts)]


def _busybox() -> Path:
    program = debian.python_base() / "busybox"

    def build(buildah: Buildah, name: str) -> None:
        (folder := buildah.folder / "bin").mkdir()
        shutil.copy(program, folder)
        for command in ("sh", "sleep"):
            (folder / command).symlink_to("busybox")
        idle = '--cmd=["sh", "-c", "trap exit TERM; sleep 1000000 & wait"]'
        buildah.from_files(name, folder, "/bin", "--env=PATH=/bin", idle)

    return _archive("busybox", BUSYBOX, [program], build)


def _kube_scheduler() -> Path:
    """Stands in for the official image: the same name, and the real program at the same path."""
    program = cache.programs() / "kube-scheduler"
    version = run(program, "--version").split()[-1]

    def build(buildah: Buildah, name: str) -> None:
        root = buildah.folder / "files"
        # conda-forge's build needs no library, but it does need the dynamic loader.
        for source, target in ((program, "usr/local/bin/kube-scheduler"), (_LOADER, _LOADER.relative_to("/"))):
            (root / target).parent.mkdir(parents=True)
            shutil.copy(source, root / target)
        buildah.from_files(name, root, "/", "--env=PATH=/usr/local/bin")

    return _archive("kube-scheduler", f"registry.k8s.io/kube-scheduler:{version}", [program], build)


def _archive(role: str, name: str, inputs: Iterable[Path], build: Callable[[Buildah, str], None]) -> Path:
    """Builds the image again if its inputs or this recipe have changed, and keeps only the newest of each role."""
    digest = hashlib.sha256(f"{name} {debian.python_base().name}".encode())
    for path in (Path(__file__), *inputs):
        digest.update(f"{path.parent.name}/{path.name}".encode() + path.read_bytes())

    def fill(folder: Path) -> None:
        with step(f"Building {name}"), tempfile.TemporaryDirectory() as scratch:
            buildah = Buildah(Path(scratch))
            build(buildah, name)
            buildah("push", "--quiet", name, f"docker-archive:{folder}/image.tar:{name}")
        for complete in folder.parent.glob(f"vm-image-{role}-*/complete"):
            shutil.rmtree(complete.parent)

    return _cached(f"vm-image-{role}-{digest.hexdigest()[:12]}", fill) / "image.tar"
