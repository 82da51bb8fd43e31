# SPDX-License-Identifier: BSD-3-Clause
"""A trivial bolt for perf/cases/sources.py. It reads and writes as Storm's libraries do, a message at
a time. With "ack" it only acks; with "emit" it first emits its input and waits for the task ids."""

import collections
import json
import os
import sys
from typing import Any

tuples: collections.deque[Any] = collections.deque()
task_ids: collections.deque[Any] = collections.deque()


def take(queue: collections.deque[Any]) -> Any:
    while not queue:
        text = ""
        while (line := sys.stdin.readline()) != "end\n":
            if not line:
                sys.exit()
            text += line
        message = json.loads(text)
        (task_ids if isinstance(message, list) else tuples).append(message)
    return queue.popleft()


def send(message: object) -> None:
    print(json.dumps(message))
    print("end")
    sys.stdout.flush()


def main(emits: bool) -> None:
    take(tuples)
    send({"pid": os.getpid()})
    while True:
        message = take(tuples)
        if message["stream"] == "__heartbeat":
            send({"command": "sync"})
            continue
        if emits:
            send({"command": "emit", "anchors": [message["id"]], "tuple": message["tuple"]})
            take(task_ids)
        send({"command": "ack", "id": message["id"]})


if __name__ == "__main__":
    main(sys.argv[1] == "emit")
