"""`make dist`: builds the wheel, the packaged chart and plain manifests, all with one version."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from nrt_operator import __version__
from sandbox.cache import programs
from sandbox.errors import SandboxError

PROJECT = Path(__file__).resolve().parents[1]
CHART = PROJECT / "charts/nrt-operator"
NAME = NAMESPACE = "nrt-operator"
_REPOSITORY = re.compile(r"([a-z0-9.-]+(:\d+)?/)?[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*")
# With the comment above it, which says that no image is published.
_DEFAULT_REPOSITORY = re.compile(rf"(?:^  #.*\n)*^  repository: {NAME}$", re.MULTILINE)


class ReleaseError(Exception):
    """The release cannot be built; the message says why."""


def build(folder: Path, image: str = "", tag: str = "") -> list[Path]:
    """Writes the files into `folder`, and returns them. After a failure the folder is as it was."""
    _check_versions(tag)
    if image and not _REPOSITORY.fullmatch(image):
        raise ReleaseError(f"IMAGE is {image!r}; give a repository in lower case, without a tag or digest")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        _run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", scratch, PROJECT)
        write_manifests(package_chart(scratch, image), scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for earlier in folder.glob("nrt[-_]operator-*"):
            earlier.unlink()
        return [Path(shutil.copy(path, folder)) for path in sorted(scratch.iterdir())]


def package_chart(folder: Path, image: str) -> Path:
    """Packages a copy of the chart. `image`, if given, is its default repository."""
    with tempfile.TemporaryDirectory() as scratch:
        chart = shutil.copytree(CHART, Path(scratch, NAME))
        if image:
            values = chart / "values.yaml"  # edited as text, to keep its comments
            text, count = _DEFAULT_REPOSITORY.subn(f"  repository: {json.dumps(image)}", values.read_text())
            if count != 1:
                raise ReleaseError(f"{CHART / 'values.yaml'} must have the line `repository: {NAME}` once")
            values.write_text(text)
        _run(programs() / "helm", "package", chart, "--destination", folder)
    return folder / f"{NAME}-{__version__}.tgz"


def write_manifests(chart: Path, folder: Path) -> tuple[Path, Path]:
    """Renders the chart's defaults. The CRD is kept apart, since deleting it deletes every publisher's objects."""
    rendered = _run(programs() / "helm", "template", NAME, chart, "--namespace", NAMESPACE, "--include-crds")
    documents = [document for document in yaml.safe_load_all(rendered) if document]
    for document in documents:
        for label in ("app.kubernetes.io/managed-by", "helm.sh/chart"):
            document["metadata"].get("labels", {}).pop(label, None)
    labels = {"pod-security.kubernetes.io/enforce": "privileged"}  # for the agent's hostPath mounts
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}}
    crds = [document for document in documents if document["kind"] == "CustomResourceDefinition"]
    others = [namespace, *(document for document in documents if document not in crds)]
    crds_file, others_file = folder / f"{NAME}-{__version__}-crds.yaml", folder / f"{NAME}-{__version__}.yaml"
    crds_file.write_text(yaml.safe_dump_all(crds, sort_keys=False))
    others_file.write_text(yaml.safe_dump_all(others, sort_keys=False))
    return crds_file, others_file


def _check_versions(tag: str) -> None:
    # Python and Helm spell a pre-release differently, so it could not have one version.
    if not re.fullmatch(r"\d+\.\d+\.\d+", __version__):
        raise ReleaseError(f"nrt_operator/__init__.py has the version {__version__}; give it the form 1.2.3")
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    for key in ("version", "appVersion"):
        if chart[key] != __version__:
            raise ReleaseError(f"Chart.yaml has the {key} {chart[key]}; set it to the package's, {__version__}")
    if tag and tag != f"v{__version__}":
        raise ReleaseError(f"The tag is {tag!r}, but the version is {__version__}; tag v{__version__} or change it")


def _run(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise ReleaseError(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", default="", help="the chart's default repository, without a tag")
    parser.add_argument("--tag", default="", help="the git tag, which must be v and the version")
    arguments = parser.parse_args()
    try:
        files = build(PROJECT / "dist", arguments.image, arguments.tag)
    except (ReleaseError, SandboxError) as error:
        sys.exit(str(error))
    for path in files:
        print(path.relative_to(PROJECT))
    if not arguments.image:
        print("These name no published image. To name yours: make dist IMAGE=REGISTRY/nrt-operator", file=sys.stderr)


if __name__ == "__main__":
    main()
