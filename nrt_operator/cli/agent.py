"""`nrt-operator agent`."""

import argparse
import asyncio
import signal
import sys

from nrt_operator.cli.flags import add_settings, load_settings
from nrt_operator.settings.agent import AgentSettings


def configure(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, AgentSettings)


def run(arguments: argparse.Namespace) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # the imports take a second, and pid 1 has no default
    settings = load_settings(AgentSettings, arguments)
    from nrt_operator.agent.main import run_agent

    asyncio.run(run_agent(settings))
    return 0
