# SPDX-License-Identifier: BSD-3-Clause
"""Usage: nodes.py HOSTS/PATH LOGIN FILE

Creates the nodes that FILE lists, and prints all lasting nodes in the same form. It is a program so
that it can run in ZooKeeper's network namespace.
"""

import ctypes
import json
import struct
import sys
import time

zoo = ctypes.CDLL("libzookeeper_mt.so.2")
zoo.zookeeper_init.restype = ctypes.c_void_p
CREATOR_ONLY = ctypes.byref(ctypes.c_int.in_dll(zoo, "ZOO_CREATOR_ALL_ACL"))
CONNECTED = ctypes.c_int.in_dll(zoo, "ZOO_CONNECTED_STATE").value


class Names(ctypes.Structure):
    _fields_ = [("count", ctypes.c_int), ("items", ctypes.POINTER(ctypes.c_char_p))]


def call(function, *arguments):
    code = function(session, *arguments)
    assert code == 0, f"{function.__name__}{arguments}: error {code}"


def create(path, version, data):
    path, data = path.encode(), data.encode()
    call(zoo.zoo_create, path, data, len(data), CREATOR_ONLY, 0, None, 0)
    for _ in range(version):  # a signature covers the node's version
        call(zoo.zoo_set, path, data, len(data), -1)


def walk(path):
    data, status, names = ctypes.create_string_buffer(1 << 20), ctypes.create_string_buffer(72), Names()
    call(zoo.zoo_get, path.encode(), 0, data, ctypes.byref(ctypes.c_int(len(data))), status)
    version, ephemeral_owner = struct.unpack_from("32xi12xq", status)
    if not ephemeral_owner:
        yield {"path": path, "version": version, "data": data.value.decode()}
        call(zoo.zoo_get_children, path.encode(), 0, ctypes.byref(names))
        for name in sorted(names.items[: names.count]):
            yield from walk(f"{path.rstrip('/')}/{name.decode()}")


hosts, login, listing = sys.argv[1:]
zoo.zoo_set_debug_level(0)
session = ctypes.c_void_p(zoo.zookeeper_init(hosts.encode(), None, 10000, None, None, 0))
while zoo.zoo_state(session) != CONNECTED:
    time.sleep(0.02)
call(zoo.zoo_add_auth, b"digest", login.encode(), len(login), None, None)
with open(listing) as file:
    for node in json.load(file):
        create(**node)
print(json.dumps(list(walk("/"))))
call(zoo.zookeeper_close)
