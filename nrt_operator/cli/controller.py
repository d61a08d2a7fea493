"""`nrt-operator controller`."""

import argparse
import asyncio
import signal
import sys

from nrt_operator.cli.flags import add_settings, load_settings
from nrt_operator.settings.controller import ControllerSettings


def configure(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, ControllerSettings)


def run(arguments: argparse.Namespace) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # the imports take a second, and pid 1 has no default
    settings = load_settings(ControllerSettings, arguments)
    from nrt_operator.controller.main import run_controller

    asyncio.run(run_controller(settings))
    return 0
