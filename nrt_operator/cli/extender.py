"""`nrt-operator extender`."""

import argparse
import asyncio
import signal
import sys

from nrt_operator.cli.flags import add_settings, load_settings
from nrt_operator.settings.extender import ExtenderSettings


def configure(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, ExtenderSettings)


def run(arguments: argparse.Namespace) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # the imports take a second, and pid 1 has no default
    settings = load_settings(ExtenderSettings, arguments)
    from nrt_operator.extender.main import run_extender

    asyncio.run(run_extender(settings))
    return 0
