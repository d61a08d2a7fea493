"""`make dist`."""

import shutil
import tarfile

import pytest
import yaml

from nrt_operator import __version__
from release import dist

IMAGE = "images.invalid:5000/team/nrt-operator"


def test_the_files_have_one_version_and_name_the_image(tmp_path):
    (tmp_path / "nrt-operator-0.0.1.tgz").touch()
    dist.build(tmp_path, IMAGE, f"v{__version__}")

    stem = f"nrt-operator-{__version__}"
    wheel = f"nrt_operator-{__version__}-py3-none-any.whl"
    assert {path.name for path in tmp_path.iterdir()} == {wheel, f"{stem}.tgz", f"{stem}.yaml", f"{stem}-crds.yaml"}
    with tarfile.open(tmp_path / f"{stem}.tgz") as chart:
        values = yaml.safe_load(chart.extractfile("nrt-operator/values.yaml"))
    original = yaml.safe_load((dist.CHART / "values.yaml").read_text())
    assert values == original | {"image": original["image"] | {"repository": IMAGE}}
    documents = yaml.safe_load_all((tmp_path / f"{stem}.yaml").read_text())
    pods = [each["spec"]["template"]["spec"] for each in documents if each["kind"] in ("DaemonSet", "Deployment")]
    images = {each["image"] for pod in pods for each in [*pod.get("initContainers", ()), *pod["containers"]]}
    assert images == {f"{IMAGE}:{__version__}"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"tag": "v99.0.0"}, "The tag is 'v99.0.0'"),
        ({"image": "images.invalid/Team/nrt"}, "lower case"),
        ({"image": "images.invalid/nrt:1.0"}, "without a tag"),
        ({"image": "nrt:1"}, "without a tag"),
    ],
)
def test_a_wrong_tag_or_image_builds_nothing(tmp_path, arguments, cause):
    with pytest.raises(dist.ReleaseError, match=cause):
        dist.build(tmp_path, **arguments)
    assert not any(tmp_path.iterdir())


def test_a_chart_of_another_version_is_refused(tmp_path, monkeypatch):
    chart = shutil.copytree(dist.CHART, tmp_path / "chart")
    (chart / "Chart.yaml").write_text(yaml.safe_dump({"version": __version__, "appVersion": "0.0.1"}))
    monkeypatch.setattr(dist, "CHART", chart)
    with pytest.raises(dist.ReleaseError, match=r"appVersion 0\.0\.1"):
        dist.build(tmp_path / "dist")
