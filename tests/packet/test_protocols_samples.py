# SPDX-License-Identifier: BSD-3-Clause
"""The protocol parsers against other people's results on public captures, and on real traffic."""

import csv
import json
import subprocess

import pytest

import support


@pytest.fixture
def samples(captures):
    if not (captures.parent / "samples").is_dir():
        pytest.skip("the public samples are not beside the captures")
    return captures.parent / "samples"


def zeek_log(path):
    lines = path.read_text().splitlines()
    (names,) = (line.split("\t")[1:] for line in lines if line.startswith("#fields"))
    values = (line.split("\t") for line in lines if not line.startswith("#"))
    return [{name: "" if value == "-" else value for name, value in zip(names, row)} for row in values]


@pytest.mark.parametrize("trace, baseline", [
    ("dns-two-responses", "scripts.base.protocols.dns.duplicate-reponses"),
    ("dns53", "scripts.base.protocols.dns.flip"),
    ("dns-txt-multiple", "scripts.base.protocols.dns.multiple-txt-strings"),
    ("dnssec_rrsig", "scripts.base.protocols.dns.rrsig"),
    ("ipv6-fragmented-dns", "core.ipv6-frag"),
])
def test_dns_agrees_with_zeek(gale, samples, trace, baseline):
    rows = gale.rows("connections", samples / f"zeek/traces/{trace}.pcap", "--log", "dns")
    if trace == "dns-txt-multiple":  # Zeek passed over the question, for its checksum
        assert rows[0]["delay"] == 4947000
        rows[0]["delay"] = 0
    assert sorted((row["src"], row["id"], row["question"], row["code"], row["delay"], row["answers"].count(","))
                  for row in rows) == sorted(
        (row["id.orig_h"], int(row["trans_id"]), row["query"], row["rcode_name"], round(float(row["rtt"] or 0) * 1e6) * 1000,
         row["answers"].count(",")) for row in zeek_log(samples / "zeek/baselines" / baseline / "dns.log"))


@pytest.mark.parametrize("trace, baseline", [
    ("http_get", "core.tcp.reassembly-known-ports"),
    ("mixed-vlan-mpls", "core.vlan-mpls"),
    ("http_pipelined-requests", "scripts.base.protocols.http.http-pipelining"),
])
def test_http_agrees_with_zeek(gale, samples, trace, baseline):
    rows = gale.rows("connections", samples / f"zeek/traces/{trace}.pcap", "--log", "http")
    assert sorted((row["src"], row["method"], row["host"], row["path"], row["user_agent"], row["status"]) for row in rows) == sorted(
        (row["id.orig_h"], row["method"], row["host"], row["uri"], row["user_agent"], int(row["status_code"]))
        for row in zeek_log(samples / "zeek/baselines" / baseline / "http.log"))


def test_hellos_agree_with_tshark(gale, samples):
    expected = list(csv.DictReader((samples / "made/hellos.tsv").open(), delimiter="\t"))
    assert len(expected) == 7
    for hello in expected:
        (trace,) = samples.rglob(hello["trace"])
        (row,) = gale.rows("connections", trace, "--log", "tls")
        assert [row[name] for name in ("name", "alpn", "ja3", "ja4")] == [hello[name] for name in ("sni", "alpn", "ja3", "ja4")]
        assert row["version"] == f"TLSv{hello['ja4'][1:3]}" and row["answered"]
        assert ("quic" if row["proto"] == 17 else "tls", hello["sni"]) in [
            (connection["service"], connection["name"]) for connection in gale.rows("connections", trace)]


def test_netbios_names_are_decoded(gale, samples):
    rows = gale.rows("connections", samples / "zeek/traces/wikipedia.pcap", "--filter", "port 137", "--log", "dns")
    assert {(row["question"], row["type"]) for row in rows} == {("brwc0cb383d1f42", "NB"), ("workgroup", "NB")}


def test_community_ids_agree_with_the_specification(gale, samples):
    vectors = json.loads((samples / "community-id/baseline_deflt.json").read_text())
    rows = gale.rows("connections", samples / "community-id/combined.pcap.gz")
    assert {(frozenset((row["src"], row["dst"])), row["community_id"]) for row in rows} == {
        (frozenset((vector["saddr"], vector["daddr"])), vector["communityid"]) for vector in vectors}


NGINX = """daemon off; master_process off; user root; pid {0}/pid; error_log stderr; events {{}}
http {{
    access_log off; gzip on; gzip_types *; root {0};
    client_body_temp_path {0}; proxy_temp_path {0}; fastcgi_temp_path {0}; uwsgi_temp_path {0}; scgi_temp_path {0};
    server {{ listen 443; listen 80 ssl; ssl_protocols TLSv1.2 TLSv1.3; ssl_certificate {1}; ssl_certificate_key {1}; }}
}}"""


def test_curl_and_nginx_with_their_ports_swapped(gale, spawn, netns, tmp_path):
    network = netns()
    network.run("ip", "link", "set", "lo", "mtu", "1500")
    (tmp_path / "big").write_text("".join(f"{n * n}\n" for n in range(50000)))
    (tmp_path / "nginx.conf").write_text(NGINX.format(tmp_path, support.certificate(tmp_path)))
    spawn(*network.enter, "nginx", "-e", "stderr", "-c", tmp_path / "nginx.conf")
    support.wait_until(lambda: (tmp_path / "pid").exists())
    watchers = {log: gale.start("connections", "-i", "lo", "--log", log, "--format", "table" if log == "tls" else "json",
                                "--name", log, inside=network) for log in ("http", "tls")}

    def curl(*arguments):
        subprocess.run([*network.enter, "curl", "-sk", "--noproxy", "*", "--connect-to", "::127.0.0.1:", *arguments],
                       check=True, stdout=subprocess.DEVNULL)

    # Rows come while the run goes on, in a table too.
    support.wait_until(lambda: curl("--tls-max", "1.2", "https://secure.test:80/") or "secure.test" in watchers["tls"].output)
    support.wait_until(lambda: curl("http://ready.test:443/") or watchers["http"].output)
    curl("--compressed", *(f"http://site.test:443/{path}" for path in ("big", "none", "big?again")))
    curl("-I", "http://site.test:443/big", "http://site.test:443/none")
    support.wait_until(lambda: watchers["http"].output.count("site.test") == 5)
    assert sorted((row["method"], row["path"], row["status"]) for row in watchers["http"].stop().rows if "site" in row["host"]) == [
        ("GET", "/big", 200), ("GET", "/big?again", 200), ("GET", "/none", 404), ("HEAD", "/big", 200), ("HEAD", "/none", 404)]
    assert "TLSv12" in watchers["tls"].stop().output
