"""`agent-tui testbed`: a scripted provider, and runs with seeded faults."""

import argparse


def configure_testbed(parser: argparse.ArgumentParser) -> None:
    parser.add_subparsers(dest="action", required=True)


def run_testbed(arguments: argparse.Namespace) -> int:
    return 2
