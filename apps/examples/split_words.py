#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
"""A bolt in Python that splits lines into words: see python-wordcount.yaml.

It is the whole of Storm's multilang protocol that a simple bolt needs. Scripts written for Storm's
own storm.py run in the same way.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any, Iterator


def messages() -> Iterator[Any]:
    lines: list[bytes] = []
    for line in sys.stdin.buffer:
        if line == b"end\n":
            yield json.loads(b"".join(lines))
            lines.clear()
        else:
            lines.append(line)


def send(**message: object) -> None:
    sys.stdout.write(json.dumps(message) + "\nend\n")


def main() -> None:
    incoming = messages()
    Path(next(incoming)["pidDir"], str(os.getpid())).touch()
    send(pid=os.getpid())
    sys.stdout.flush()
    for message in incoming:
        if message["stream"] == "__heartbeat":
            send(command="sync")
        else:
            for word in message["tuple"][0].split():
                # Without need_task_ids, each emit would be answered with the tasks that got it.
                send(command="emit", tuple=[word], anchors=[message["id"]], need_task_ids=False)
            send(command="ack", id=message["id"])
        sys.stdout.flush()


if __name__ == "__main__":
    main()
