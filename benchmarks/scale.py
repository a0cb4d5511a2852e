"""Training on 20M events and 1M items, against 1.1M events and 70,000 items in the same run.

python benchmarks/scale.py [--seconds 300] [--save FILE]
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

LEAST_RATE, MOST_GB = 0.5, 8


def trained(events: int, items: int, *options: str) -> dict:
    """Each has a process of its own, and so its own peak of memory."""
    script = Path(__file__).with_name("training.py")
    command = [sys.executable, script, "--alone", f"--events={events}", f"--items={items}", *options]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", help="a time budget for the large log")
    parser.add_argument("--save", help="keep the large model in this file")
    options = [f"--{name}={value}" for name, value in vars(parser.parse_args()).items() if value]
    # Some of a shop's items are never visited, so it stocks more than the log is to hold.
    small, large = trained(1_100_000, 70_000), trained(20_000_000, 1_060_000, *options)
    share = large["events a second"] / small["events a second"]
    print(json.dumps({"small": small, "large": large, "share of the rate": round(share, 2)}, indent=2))
    if share < LEAST_RATE or large["peak GB"] > MOST_GB:
        raise SystemExit("A target was missed.")


if __name__ == "__main__":
    main()
