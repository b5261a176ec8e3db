"""The flag `--tolerance`, which `compare` and `verify` share."""

import argparse
import math


def add_tolerance_argument(parser: argparse.ArgumentParser, defaults: str) -> None:
    parser.add_argument(
        "--tolerance",
        type=_read_tolerance,
        metavar="T",
        help="the largest difference allowed, as a share of the tensor's largest magnitude "
        "other than a mask; "
        f"by default {defaults}",
    )


def _read_tolerance(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number from 0 up, not {text!r}")
