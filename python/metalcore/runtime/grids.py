"""Fitting a count into whole threadgroups or tiles."""


def divide_up(number: int, by: int) -> int:
    return -(-number // by)


def round_up(number: int, to: int) -> int:
    return divide_up(number, to) * to
