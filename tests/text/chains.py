# SPDX-License-Identifier: BSD-3-Clause
"""Topologies that are one chain of components."""


def chain(gale, spout, *bolts):
    """Write a topology in which each bolt reads the one before. Each is named as its type."""
    topology = {"spouts": {spout["type"]: spout}, "bolts": {}}
    source = spout["type"]
    for bolt in bolts:
        topology["bolts"][bolt["type"]] = {"from": source} | bolt
        source = bolt["type"]
    return gale.topology(topology)


def lines(input="-", **options):
    return {"type": "lines", "input": input, **options}


def parse(fields, **options):
    return {"type": "parse", "fields": fields, **options}


def printer(**options):
    return {"type": "print", **options}


SPLIT = {"type": "split"}
COUNT_WORDS = {"type": "aggregate", "by": ["word"], "compute": {"count": "count"}}
