"""A benchmark's command line."""

import argparse
from pathlib import Path


def parse_options(usage: str | None, *, peers: bool = False, **numbers: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=usage, formatter_class=argparse.RawDescriptionHelpFormatter)
    if peers:
        parser.add_argument("--peers", type=lambda path: Path(path).resolve())
    for name, default in numbers.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=default, help=f"{default:,} by default")
    return parser.parse_args()
