# SPDX-License-Identifier: BSD-3-Clause
"""Turns what --print-topology prints into a program that builds the same topology by the C API."""

import importlib
import json
from pathlib import Path
from typing import Any, Iterator

from harness import ROOT, Bench, Unavailable


def call(function: str, target: str, *texts: str) -> str:
    return f"{function}({', '.join([target, *(json.dumps(text, ensure_ascii=False) for text in texts)])});"


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def calls_for(name: str, options: dict[str, Any]) -> Iterator[str]:
    yield "node = " + call("gale_add_named", "topology", name, options.pop("type"))
    for source in listed(options.pop("from", [])):
        members = source if isinstance(source, dict) else {"component": source}
        given = ", ".join(f".{member} = {json.dumps(','.join(listed(value)))}" for member, value in members.items())
        yield f"gale_subscribe(node, &(gale_source){{ {given} }});"
    for option, value in options.items():
        if isinstance(value, dict):
            yield from (call("gale_set_entry", "node", option, *entry) for entry in value.items())
        else:
            yield from (call("gale_set", "node", option, item) for item in listed(value))


def build_program(bench: Bench, topology: Path) -> Path:
    """The program is built as the manual says, and lies beside the topology."""
    try:
        yaml = importlib.import_module("yaml")
    except ImportError as missing:
        raise Unavailable("PyYAML is not installed") from missing
    settings = yaml.load(topology.read_text(), yaml.BaseLoader)
    components = settings.pop("spouts") | settings.pop("bolts")
    body = [
        f"gale_topology *topology = gale_topology_new({json.dumps(settings.pop('name'))});",
        "gale_node *node;",
        *(call("gale_configure", "topology", *setting) for setting in settings.items()),
        *(line for component in components.items() for line in calls_for(*component)),
        "return gale_run(topology);",
    ]
    source, program = topology.with_suffix(".c"), topology.with_suffix("")
    source.write_text("#include <gale/gale.h>\nint main(void) {\n" + "\n".join(body) + "\n}\n")
    bench.run("cc", "-O2", source, "-o", program, f"-I{ROOT}/include", f"-L{bench.build}", f"-Wl,-rpath,{bench.build}", "-lgale")
    return program
