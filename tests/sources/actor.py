# SPDX-License-Identifier: BSD-3-Clause
"""Multilang children for the tests. Like Storm's libraries, it waits for task ids after an emit."""

import collections
import json
import os
import subprocess
import sys
import threading
import time

backlog, early_answers = collections.deque(), collections.deque()
seen = collections.Counter()


def read():
    text = ""
    while (line := sys.stdin.readline()) != "end\n":
        if not line:
            sys.exit()
        text += line
    return json.loads(text)


def send(**message):
    print(json.dumps(message, indent=1), "end", sep="\n", flush=True)


def emit(*values, **details):
    send(command="emit", tuple=values, **details)
    if early_answers:
        return early_answers.popleft()
    while "task" not in details:
        if isinstance(message := read(), list):
            return message
        backlog.append(message)


def obey(message, word):
    """Does what a tuple says. False if the tuple is settled, or is not to be."""
    seen[word] += 1
    if word == "poison" or (word == "once" and seen[word] == 1):
        send(command="fail", id=message["id"])
        return False
    if word == "crash":
        os._exit(3)
    if word == "chatter":
        print("a stray print", flush=True)
    if word == "misfit":
        emit(1, 2, 3)
    if word.startswith("slow"):
        time.sleep(0.01)
    if word == "hang":
        time.sleep(3600)
    if word == "compute":
        until = time.process_time() + 1.2
        while time.process_time() < until:
            pass
    if word == "report":
        send(command="log", msg="plain \x1b[2J text")
        send(command="log", msg="too fine to show", level=1)
        send(command="error", msg="Traceback\nValueError: sample\n")
        send(command="metrics", name="reports", params=5)
        send(command="unheard of")
    return not word.startswith("keep")


def answer_late(message):
    send(command="emit", tuple=message["tuple"], need_task_ids=False)
    send(command="ack", id=message["id"])


def bolt(role, setup, message):
    values, anchors = message["tuple"], [message["id"]]
    if role == "obedient" and obey(message, values[0]):
        emit(values[0], anchors=anchors)
    elif role == "obedient":
        return
    elif role == "rpc" and obey(message, values[1]):
        emit(values[0], values[1].upper(), anchors=anchors)
    elif role == "rpc":
        return
    elif role == "fan":
        for word in values[1].split():
            emit(values[0], word, len(word), anchors=anchors)
            if not obey(message, word):
                return
    elif role == "mirror":
        emit({"setup": setup, "message": message, "tasks": emit("probe", stream="side")})
    elif role == "director":
        tasks = [int(id) for id, name in setup["context"]["task->component"].items() if name == "out"]
        emit(values[0], task=sorted(tasks)[int(values[0]) % len(tasks)])
    elif role == "late":
        return threading.Timer(0.5, answer_late, [message]).start()
    elif role == "whoami":
        emit(f"{values[0]}@{setup['context']['taskid']}")
    elif role == "mangler":
        values = b'["a\xff\\ud83d \\ud83d\\ude00\\"9", 18446744073709551615]'
        os.write(1, b'{"command":"emit","need_task_ids":false,"tuple":%s}\r\nend\r\n' % values)
    elif role == "asker":
        seen[str(emit(dict(seen)))] += 1
    elif role == "parent":
        emit(f"{os.getpid()} {subprocess.Popen(['sleep', '3600']).pid} {setup['pidDir']}")
        time.sleep(3600)
    send(command="ack", id=message["id"])


def spout(role, setup, message):
    """Emits conf's words with their indexes as ids, replays failures, and logs what it is told."""
    command, words = message["command"], setup["conf"]["words"]
    if command == "next" and seen["next"] < len(words):
        emit(words[seen["next"]], id={"index": seen["next"]})
    elif command == "fail":
        emit(words[message["id"]["index"]], id=message["id"])
    if command != "next":
        with open(setup["conf"]["diary"], "a") as diary:
            print(command, message["id"] and words[message["id"]["index"]], file=diary)
    seen[command] += 1
    if role != "terse" or "activate" not in command:
        send(command="sync")


def main(role):
    setup = read()
    open(os.path.join(setup["pidDir"], str(os.getpid())), "w").close()
    send(pid=os.getpid())
    while True:
        message = backlog.popleft() if backlog else read()
        if role == "asker" and isinstance(message, list):
            early_answers.append(message)
        elif "command" in message:
            spout(role, setup, message)
        elif message["stream"] == "__heartbeat":
            send(command="sync")
        else:
            bolt(role, setup, message)


main(sys.argv[1])
