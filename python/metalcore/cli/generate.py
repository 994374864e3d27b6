"""Continues a prompt with a language model. The text goes to stdout, and the speed to stderr."""

import argparse
import sys

from metalcore.cli import writing


def configure(parser: argparse.ArgumentParser) -> None:
    writing.add_writing(parser, max_tokens=256)
    parser.add_argument("prompt", metavar="PROMPT", help="- reads it from stdin")
    parser.add_argument(
        "--chat", action="store_true", help="answer the prompt as a user's message instead"
    )


def run(args: argparse.Namespace) -> int:
    writing.set_streams()
    opening = writing.opening(args)
    prompt = writing.decoded("the prompt", sys.stdin.read() if args.prompt == "-" else args.prompt)
    options, model = writing.generation_options(args), writing.load(args)
    if args.chat or opening or args.template_option:
        messages = [*opening, {"role": "user", "content": prompt}]
        generation = model.chat(messages, **options)
    else:
        generation = model.generate(prompt, **options)
    writing.warm_up(model)
    with writing.reporting(args, model) as runs:
        runs.append(generation)
        writing.show(args, model, generation)
    return 0
