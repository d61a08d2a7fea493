import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def python(*arguments):
    subprocess.run([sys.executable, "-m", *map(str, arguments)], cwd=ROOT, check=True)


def test_the_wheel_holds_the_whole_package_and_both_commands(tmp_path):
    python("build", "--wheel", "--no-isolation", "--outdir", tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
        scripts = wheel.read(next(name for name in wheel.namelist() if name.endswith("entry_points.txt"))).decode()
    files = (path for path in (ROOT / "nrt_operator").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    assert packed == {str(path.relative_to(ROOT)) for path in files}
    assert {line.partition(" ")[0] for line in scripts.splitlines()} >= {"kubectl-nrt", "nrt-operator"}


def test_the_compiled_proto_is_current(tmp_path):
    """If not, run `make proto`."""
    source = "nrt_operator/kubelet/podresources.proto"
    python("grpc_tools.protoc", "-I", ".", "--python_out", tmp_path, "--pyi_out", tmp_path, source)
    for name in ("podresources_pb2.py", "podresources_pb2.pyi"):
        path = Path(source).with_name(name)
        assert (tmp_path / path).read_text() == (ROOT / path).read_text()
