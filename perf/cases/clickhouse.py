# SPDX-License-Identifier: BSD-3-Clause
"""Rows into ClickHouse."""

import http.client
import json

from cases.sources import background
from harness import Bench, case, free_port
from inputs import PACKETS

CONFIGURATION = """<yandex>
<logger><level>error</level><log>{folder}/log</log></logger>
<listen_host>127.0.0.1</listen_host><http_port>{port}</http_port><path>{folder}/data/</path>
<mark_cache_size>5368709120</mark_cache_size><users_config>clickhouse.xml</users_config>
<profiles><default/></profiles><quotas><default/></quotas>
<users><default><password/><networks><ip>127.0.0.1</ip></networks>
<profile>default</profile><quota>default</quota></default></users></yandex>"""
FIELDS = ["time", "src", "dst", "proto", "sport", "dport", "bytes"]


@case
def rows(bench: Bench) -> None:
    """a row for each packet, for each second of Gale's CPU, reading and sending included"""
    port, configuration = free_port(), bench.scratch / "clickhouse.xml"
    configuration.write_text(CONFIGURATION.format(folder=bench.scratch, port=port))
    wire = {"type": "packets", "input": str(bench.capture())}
    store = {"type": "clickhouse", "from": "wire", "url": f"http://127.0.0.1:{port}", "fields": FIELDS}

    def rate(table: str) -> float:
        path = bench.scratch / "clickhouse.yaml"
        path.write_text(json.dumps({"spouts": {"wire": wire}, "bolts": {"store": store | {"table": table}}}))
        return PACKETS / bench.gale("run", path, cores=1).cpu_seconds

    with background("clickhouse-server", f"--config-file={configuration}", port=port):
        for table, address in ("binary", "FixedString(16)"), ("text", "String"):
            columns = f"time Int64, src {address}, dst {address}, proto UInt8, sport UInt16, dport UInt16, bytes UInt64"
            link = http.client.HTTPConnection("127.0.0.1", port)
            link.request("POST", "/", f"CREATE TABLE {table} ({columns}) ENGINE = Null")
            link.getresponse().read()
            link.close()
        binary, text = bench.interleave(lambda: rate("binary"), lambda: rate("text"))
    bench.report("ClickHouse, addresses in 16 bytes", binary, "rows/s", at_least=10e6)
    bench.report("ClickHouse, addresses as text", text, "rows/s")
