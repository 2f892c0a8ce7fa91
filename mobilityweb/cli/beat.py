"""`mobilityweb beat`: the clock, and the worker that does what it sets off."""

import argparse

from mobilityweb.cli.supervisor import BEAT_PROCESSES
from mobilityweb.cli.worker import keep_running


def main(argv: list[str]) -> int:
    description = "Fire schedules and recover interrupted jobs. A second one does no harm."
    argparse.ArgumentParser("mobilityweb beat", description=description).parse_args(argv)
    return keep_running(lambda: BEAT_PROCESSES)
