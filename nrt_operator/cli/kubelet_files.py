"""`nrt-operator kubelet-files`."""

import argparse
import signal
import socket
import sys
from pathlib import Path

from nrt_operator.errors import NrtError
from nrt_operator.kubelet.file_server import FileServer


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The chart runs this beside each agent, with the same paths. docs/reference/security.md says why."
    parser.add_argument(
        "--kubelet-files", type=Path, metavar="PATH", required=True, help="the Unix socket to listen on"
    )
    for flag, default, what in (
        ("--kubelet-dir", "/var/lib/kubelet", "the kubelet's root directory"),
        ("--device-plugins-dir", "/var/lib/kubelet/device-plugins", "the kubelet's device-plugins directory"),
        ("--kubelet-config", None, "the kubelet's config file (default: config.yaml in its root)"),
        ("--kubelet-config-dir", None, "the kubelet's drop-in directory (default: the config file's name plus .d)"),
    ):
        parser.add_argument(flag, type=Path, metavar="PATH", default=default, help=what)


def run(arguments: argparse.Namespace) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # pid 1 has no default
    config, path = arguments.kubelet_config or arguments.kubelet_dir / "config.yaml", arguments.kubelet_files
    server = FileServer(arguments.kubelet_dir, arguments.device_plugins_dir, config, arguments.kubelet_config_dir)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        try:
            if path.is_socket():
                path.unlink()
            listener.bind(str(path))
            path.chmod(0o600)
        except OSError as error:
            raise NrtError(f"cannot listen on {path}: {error.strerror or error}", "change --kubelet-files") from None
        listener.listen()
        print(f"serving the kubelet's files on {path}", file=sys.stderr)
        server.serve(listener)
