"""Verifies a Groth16 proof in snarkjs's JSON. The exit status is 0 only if it holds."""

import argparse
from pathlib import Path

from metalcore.cli import options
from metalcore.zk import groth16


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("key", type=Path, metavar="KEY", help="such as verification_key.json")
    parser.add_argument("proof", type=Path, metavar="PROOF", help="such as proof.json")
    parser.add_argument("public", type=Path, metavar="PUBLIC", help="such as public.json")
    options.add_device(parser)


def run(args: argparse.Namespace) -> int:
    holds = groth16.verify(args.key, args.proof, args.public, args.device)
    print("valid" if holds else "INVALID: the proof does not hold for this key and these inputs")
    return 0 if holds else 1
