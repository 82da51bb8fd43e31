# SPDX-License-Identifier: BSD-3-Clause
"""The collector's formats, templates, sampling rates and bounds, on captures of exports."""

import random
import struct

import pytest
from exporters import BASIC, BYTES, DST, FIRST_MS, LAST_MS, PACKETS, SRC, T0, VARIABLE, Datagram, Exporter
from exporters import encode, flow_set, record, reverse, sample, seconds, sflow, totals, v5, write_exports, xdr
from support import frame, write_pcap

UNTIMED = {element: size for element, size in BASIC.items() if element not in (FIRST_MS, LAST_MS)}
both_versions = pytest.mark.parametrize("version", [9, 10])


def has(row, **values):
    return {name: row.get(name) for name in values} == values


def test_v5_has_its_fields_its_rate_and_times_across_the_uptimes_wrap(collect):
    records = [(2, 300, 2**32 - 3000, 500, 6, 443), (1, 84, 0, 0, 1, 3 << 8 | 1)]
    tcp, icmp = collect([v5(records, uptime=1000, sampling=1 << 14 | 100)]).rows
    assert has(tcp, src="10.0.0.1", dst="10.0.0.2", sport=1000, dport=443, proto=6, tcp_flags=0x12, dscp=46, ip_version=4)
    assert has(tcp, packets=200, bytes=30000, sampling_rate=100, sampled=True, exporter="192.0.2.1", next_hop="10.0.0.254")
    assert has(tcp, in_interface=3, out_interface=4, src_as=64500, dst_as=64501)
    assert (seconds(tcp["first"]), seconds(tcp["last"])) == (-4, -0.5)
    assert has(icmp, sport=0, dport=0, icmp_type=3, icmp_code=1, tcp_flags=0)


@both_versions
def test_short_integers_variable_sizes_ipv6_and_padding(collect, version):
    router = Exporter(version)
    fields = {82: VARIABLE, 27: 16, 28: 16, 210: 0, BYTES: 3, 83: VARIABLE, PACKETS: 1, 4: 1, 139: 2}
    fields |= {(9, BYTES): 4} if version == 10 else {0x8001: 4}
    values = {27: "2001:db8::1", 28: "2001:db8::2", BYTES: 70000, PACKETS: 50, 4: 58, 139: 128 << 8, (9, BYTES): 7, 0x8001: 7}
    template = router.template(fields)
    data = router.data(values | {82: b"", 83: b"x" * 300}, values | {82: b"eth0", 83: b"y"})
    datagram = router.message(template, flow_set(256, data[4:] + bytes(3)))
    datagram.payload += bytes(40)
    result = collect([datagram])
    assert result.column("src", "bytes", "packets", "icmp_type", "sampled") == [("2001:db8::1", 70000, 50, 128, False)] * 2
    assert result.trouble() == {}


NTP = (T0 + 2208988800) << 32


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ({150: (4, T0 - 9), 151: (4, T0 - 2)}, (-9, -2)),
        ({154: (8, NTP - (3 << 31)), 155: (8, NTP - (1 << 30))}, (-1.5, -0.25)),
        ({158: (4, 2_500_000), 159: (4, 1000)}, (-2.5, -0.001)),
        ({160: (8, T0 * 1000 - 2**32 - 9000), 22: (4, 1000), 21: (4, 7000)}, (-8, -2)),
        ({22: (4, 1000), 21: (4, 7000)}, (-6, 0)),
        ({152: (8, T0 * 1000 - 5000), 161: (4, 3000)}, (-5, -2)),
        ({323: (8, T0 * 1000 - 700)}, (-0.7, -0.7)),
        ({152: (8, T0 * 1000), 153: (8, T0 * 1000 - 3000)}, (-3, -3)),
        ({}, (0, 0)),
    ],
)
def test_forms_of_time(collect, times, expected):
    router = Exporter()
    template = router.template(UNTIMED | {element: size for element, (size, _) in times.items()})
    (row,) = collect([router.message(template, router.data(record(more={e: value for e, (_, value) in times.items()})))]).rows
    assert (seconds(row["first"]), seconds(row["last"])) == expected


@pytest.mark.parametrize("elements", [(BYTES, PACKETS, reverse(BYTES), reverse(PACKETS)), (231, 298, 232, 299)])
def test_a_biflow_is_two_flows(collect, elements):
    router = Exporter()
    template = router.template({SRC: 4, DST: 4, 7: 2, 11: 2, 4: 1, 10: 4, 14: 4} | dict.fromkeys(elements, 4))
    records = [record(more={10: 1, 14: 2} | dict(zip(elements, counts))) for counts in ((100, 1, 900, 3), (40, 1, 0, 0), (0, 0, 0, 0))]
    result = collect([router.message(template, router.data(*records))])
    forth, back = ("10.0.0.1", 1000, 1), ("10.0.0.2", 80, 2)
    assert result.column("src", "sport", "in_interface", "bytes", "packets") == [(*forth, 100, 1), (*back, 900, 3), (*forth, 40, 1)]
    assert result.trouble() == {"empty_records": 1}


def test_running_totals_are_counted_once(collect):
    router = Exporter()
    template = router.template({SRC: 4, DST: 4, 85: 8, 86: 8, FIRST_MS: 8, LAST_MS: 8})
    steps = [(0, 10, 1000), (0, 20, 2500), (25, 30, 700)]
    datagrams = [router.message(template, router.data(record(T0 + a, T0 + b, more={85: n, 86: n // 100})), at=T0 + b) for a, b, n in steps]
    assert [(seconds(row["first"]), row["bytes"], row["packets"]) for row in collect(datagrams).rows] == [(0, 1000, 10), (10, 1500, 15), (25, 700, 7)]


def test_a_record_may_hold_a_sampled_frame(collect):
    router = Exporter()
    template = router.template({10: 4, 34: 4, 315: VARIABLE})
    packet = frame(dport=53, payload=bytes(972))[:64]
    (row,) = collect([router.message(template, router.data({10: 7, 34: 10, 315: packet}))]).rows
    assert has(row, dst="10.0.0.2", dport=53, packets=10, bytes=10000, in_interface=7)


@pytest.mark.parametrize("expanded", [False, True])
def test_sflow_counts_ip_bytes_for_its_agent(collect, expanded):
    gateway = xdr(1003, struct.pack("!I4s10I", 1, encode("10.0.0.254", 4), 1, 64500, 2, 1, 2, 2, 64510, 64511, 0, 100))
    tcp = sample(frame(proto=6, flags=2, payload=bytes(960)), 512, [xdr(1001, struct.pack("!4I", 7, 0, 8, 0)), gateway], expanded=expanded)
    arp = sample(bytes(12) + b"\x08\x06" + bytes(46))
    result = collect([sflow(xdr(2, bytes(12)), tcp, arp, agent="2001:db8::7")])
    (row,) = result.rows
    assert has(row, packets=512, bytes=512_000, sampled=True, tcp_flags=2, ttl=64, vlan=7, exporter="2001:db8::7")
    assert has(row, in_interface=3, out_interface=4, src_as=64500, dst_as=64511, next_hop="10.0.0.254")
    assert result.trouble() == {"non_ip_records": 1}


@both_versions
def test_templates_of_one_id_are_kept_apart_and_can_be_redefined(collect, version):
    routers = [Exporter(version), Exporter(version, address="192.0.2.2"), Exporter(version, port=5001), Exporter(version, domain=2), Exporter(19 - version)]
    shuffled = lambda seed: dict(random.Random(seed).sample(list(BASIC.items()), len(BASIC)))  # noqa: E731
    datagrams = []
    for turn in (0, 10):
        datagrams += [router.message(router.template(shuffled(turn + n)), at=T0 + turn) for n, router in enumerate(routers)]
        datagrams += [router.message(router.data(record(size=turn + n + 1)), at=T0 + turn + 5) for n, router in enumerate(routers)]
    assert collect(datagrams).column("bytes") == [1, 2, 3, 4, 5, 11, 12, 13, 14, 15]


@both_versions
def test_data_waits_for_its_template_within_bounds(collect, version):
    router = Exporter(version)
    datagrams = [router.message(router.data(record(T0 + at, size=at + 1)), at=T0 + at) for at in (0, 50, 60)]
    datagrams.append(router.message(router.template(), at=T0 + 70))
    result = collect(datagrams, wait="1m")
    assert (result.column("bytes"), result.trouble()) == ([51, 61], {"no_template": 1})
    assert collect(datagrams, totals(), wait="1m").column("bytes", "lossy") == [(112, True)]
    assert collect(datagrams, max_waiting=500).trouble() == {"no_template": 2}


@both_versions
def test_templates_and_rates_may_come_ten_minutes_apart(collect, version):
    router = Exporter(version)
    template = router.template(BASIC | {48: 1})
    datagrams = [router.message(router.data(record(T0 + at, more={48: 1})), at=T0 + at) for at in range(0, 300, 30)]
    datagrams.append(router.message(template, at=T0 + 300))
    datagrams.append(router.message(router.options_template({1: 4}, {48: 1, 50: 4}), router.data({48: 1, 50: 100}, number=300), at=T0 + 600))
    assert collect(datagrams, totals()).column("packets", "lossy") == [(1000, False)]
    result = collect(datagrams, totals(window="1m"))
    assert result.column("packets", "lossy") == [(1000, True)]
    assert result.errors.count("192.0.2.1 sent data that has waited longer than `lateness`") == 1


def test_waiting_data_leaves_memory_for_its_template(gale, tmp_path):
    router = Exporter()
    sets = router.data(record(size=0)) * 1000
    datagrams = [router.message(sets, at=T0 + n) for n in range(40)] + [router.flows(record(size=7), at=T0 + 40)]
    done = gale("flows", "--exports", write_exports(tmp_path / "exports.pcap", datagrams), "--memory", "2M", "--format", "json")
    assert '"bytes":7,' in done.stdout and "too_many_templates" not in done.stderr


REVERSED = dict(reversed(BASIC.items()))


@pytest.mark.parametrize(("version", "days_up"), [(9, 1), (9, 30), (10, 0)])
def test_templates_from_before_a_restart_are_not_used_after_it(collect, version, days_up):
    old, new = Exporter(version, sequence=5000, uptime=days_up * 86_400_000), Exporter(version, uptime=50_000)
    new.message(new.template(REVERSED))  # which is lost
    datagrams = [old.flows(record(size=1)), new.message(new.data(record(T0 + 90, size=20)), at=T0 + 90)]
    new.uptime += 60_000
    datagrams.append(new.message(new.template(REVERSED), new.data(record(T0 + 150, size=300)), at=T0 + 150))
    assert sorted(collect(datagrams).column("src", "bytes")) == [("10.0.0.1", size) for size in (1, 20, 300)]
    assert collect(datagrams[:2], totals()).column("bytes", "lossy") == [(1, True)]


@both_versions
def test_a_delayed_datagram_is_no_restart(collect, version):
    router, datagrams = Exporter(version), []
    for at in (0, 10, 100, 110, 120):
        router.uptime = 1_000_000 + 1000 * at
        datagrams.append(router.message(b"" if at else router.template(), router.data(record(T0 + at)), at=T0 + at))
    datagrams[1].at = T0 + 115
    assert collect(sorted(datagrams, key=lambda datagram: datagram.at), totals()).column("packets") == [5]


def test_waiting_data_is_not_read_with_a_later_layout(collect):
    router = Exporter()
    datagrams = [
        router.message(router.template(fields | {48: 1}), router.data(record(size=size, more={48: 1})))
        for fields, size in ((BASIC, 1), (REVERSED, 20))
    ]
    datagrams.append(router.message(router.options_template({1: 4}, {48: 1, 50: 4}), router.data({48: 1, 50: 10}, number=300)))
    result = collect(datagrams)
    assert (result.column("bytes"), result.trouble()) == ([200], {"no_template": 1})


@pytest.mark.parametrize(
    ("version", "scope", "values", "packets"),
    [
        (9, {1: 4}, {34: 100}, 600),
        (10, {149: 4}, {149: 1, 305: 1, 306: 99}, 600),
        (10, {149: 4}, {149: 1, 305: 2, 306: 3}, 15),
        (10, {144: 4}, {309: 1, 310: 64}, 384),
        (10, {144: 4}, {311: struct.pack("!f", 0.01)}, 600),
        (10, {145: 4}, {145: 256, 34: 7}, 42),
        (9, {1: 4}, {48: 2, 50: 1000}, 6000),
    ],
)
def test_options_that_follow_the_first_data_scale_it(collect, version, scope, values, packets):
    router = Exporter(version)
    first = router.flows(record(packets=6))
    options = router.options_template(scope, {element: 4 for element in values if element not in scope})
    datagrams = [first, router.message(options, router.data(values, number=300), at=T0 + 0.3), router.flows(record(packets=6), at=T0 + 5)]
    result = collect(datagrams)
    assert (result.column("packets", "sampled"), result.trouble()) == ([(packets, True)] * 2, {})


@pytest.mark.parametrize("options_domain", [1, 6])
def test_samplers_have_their_own_rates_and_are_waited_for(collect, options_domain):
    router = Exporter(9)
    other = router if options_domain == 1 else Exporter(9, domain=options_domain)
    data = router.message(router.template(BASIC | {48: 1}), router.data(*(record(more={48: sampler}) for sampler in (1, 2, 0))))
    options = other.options_template({1: 4}, {48: 1, 50: 4}), other.data({48: 1, 50: 10}, {48: 2, 50: 500}, number=300)
    result = collect([data, other.message(*options, at=T0 + 40)])
    assert (result.column("packets", "sampled"), result.trouble()) == ([(10, True), (500, True), (1, False)], {})


def test_a_rate_that_comes_too_late_or_never_makes_totals_lossy(collect):
    named, silent = Exporter(), Exporter()
    never = [named.message(named.template(BASIC | {302: 2}), named.data(record(T0 + at, more={302: 1})), at=T0 + at) for at in (0, 70)]
    late = [silent.flows(record()), silent.message(silent.options_template({144: 4}, {34: 4}), silent.data({34: 9}, number=300), at=T0 + 20)]
    for datagrams, count in ((never, 2), (late, 1)):
        result = collect(datagrams, totals())
        assert (result.column("packets", "lossy"), result.trouble()) == ([(count, True)], {"unscaled_records": count})
        assert "give the rate with `sampling`" in result.errors
    assert collect(never, totals(), sampling=50).column("packets", "lossy", "sampled") == [(100, False, True)]


def test_defaults_and_overrides_go_by_exporter(collect):
    routers = [Exporter(address=f"192.0.2.{n}") for n in (1, 2, 3, 4)]
    datagrams = [router.message(router.template(BASIC | {34: 4}), router.data(record(more={34: rate}))) for router, rate in zip(routers, (0, 0, 5, 5))]
    result = collect([*datagrams, sflow(sample(frame()))], sampling=[10, "192.0.2.2/31=20"], sampling_override=["192.0.2.4=1", "198.51.100.0/24=3"])
    assert sorted(result.column("exporter", "packets", "sampled")) == [
        ("192.0.2.1", 10, True), ("192.0.2.2", 20, True), ("192.0.2.3", 5, True), ("192.0.2.4", 1, False), ("198.51.100.1", 3, True),
    ]  # fmt: skip


def test_bad_datagrams_are_counted_by_cause_and_exporter_and_harm_no_others(collect):
    router, other = Exporter(), Exporter(address="192.0.2.2")
    overrun = router.template({SRC: 4, BYTES: 1, 82: VARIABLE}, 257) + flow_set(257, bytes(5) + b"\x09ab")
    datagrams = [
        router.flows(record()),
        Datagram(Exporter().flows(record()).payload[:-1]),
        Datagram(v5([(1, 1, 0, 0, 6, 1)]).payload[:-1]),
        Datagram(sflow(sample(frame())).payload[:-4]),
        router.message(struct.pack("!HH", 256, 200)),
        router.message(router.template({SRC: 0}, 258)),
        router.message(overrun),
        router.flows(record(size=2**63)),
        other.flows(record()),
        Exporter(address="203.0.113.1").flows(record()),
        Exporter(address="192.0.2.3").flows(record()),
    ]
    result = collect(datagrams, totals(), allow="192.0.2.0/24", max_exporters=2)
    assert result.column("packets", "lossy") == [(2, True)]
    causes = {"truncated": 3, "bad_set": 1, "bad_template": 1, "bad_record": 1, "too_large": 1}
    assert result.trouble() == causes | {"not_allowed": 1, "too_many_exporters": 1}
    assert {cause: result.counters[f"exporter.192.0.2.1.{cause}"] for cause in causes} == causes
    assert {name for name in result.counters if "192.0.2.2" in name} == {f"exporter.192.0.2.2.{n}" for n in ("datagrams", "records", "packets", "bytes")}


def test_an_exporter_with_too_much_displaces_only_its_own(collect):
    steady, greedy = Exporter(address="192.0.2.2"), Exporter()
    datagrams = [steady.message(steady.template())]
    datagrams += [Exporter(port=port).flows(record()) for port in range(1, 400)]
    datagrams += [greedy.message(*(greedy.template(BASIC, 256 + 100 * n + i) for i in range(100))) for n in range(42)]
    datagrams += [steady.message(steady.data(record())), greedy.message(greedy.data(record()))]
    result = collect(datagrams, totals(), sampling_override=1)
    assert (result.column("packets"), result.trouble()) == ([401], {"too_many_templates": 104})


def fragments(datagram, identity, size=1000):
    whole = datagram.frame()
    ipv6 = ":" in datagram.address
    udp = whole[54 if ipv6 else 34 :]
    for at in range(0, len(udp), size):
        part, more = udp[at : at + size], at + size < len(udp)
        if ipv6:
            yield whole[:18] + struct.pack("!HBB", 8 + len(part), 44, 64) + whole[22:54] + struct.pack("!BxHI", 17, at | more, identity) + part
        else:
            yield whole[:16] + struct.pack("!HHH", 20 + len(part), identity, more << 13 | at // 8) + whole[22:34] + part


@pytest.mark.parametrize("address", ["192.0.2.1", "2001:db8::1"])
def test_fragments_are_put_together_among_other_traffic(collect, tmp_path, address):
    router = Exporter(9, address)
    first, second, third = (list(fragments(router.flows(*[record()] * 100), identity)) for identity in (1, 2, 3))
    frames = [*first, first[1], *second, frame(dport=53, payload=b"other"), frame(proto=6)]
    random.Random(1).shuffle(frames)
    result = collect(write_pcap(tmp_path / "parts.pcap", [(T0 * 10**9, data) for data in frames + third[:-1]]), totals())
    assert result.column("packets", "lossy") == [(200, True)]
    assert result.counters["lost_fragments"] >= 1


def test_a_capture_without_exports_is_an_error(collect, tmp_path):
    capture = write_pcap(tmp_path / "other.pcap", [(T0 * 10**9, frame())])
    assert "no whole datagram of NetFlow, IPFIX or sFlow" in collect(capture, status=1).errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("flows", "--collect", "2055", "a.pcap"), "either --collect, or --exports"),
        (("flows", "--collect", "2055", "--filter", "tcp"), "--filter is for packets"),
        (("flows", "a.pcap", "--sampling", "10"), "--sampling needs --collect or --exports"),
        (("flows", "--exports"), "--exports needs a capture"),
        (("flows", "--collect", "localhost"), "the port is missing"),
        (("flows", "--collect", "2055", "--sampling", "1:100"), "expected N or PREFIX=N"),
        (("flows", "--collect", "2055", "--allow", "10.0.0.0/33"), "is no address or prefix"),
        (("flows", "--collect", "2055", "--by", "payload"), 'flow records have no field "payload"'),
        (("run", "talkers", "--collect", "2055", "-i", "lo"), "--interface is for packets"),
        (("run", "talkers", "--collect", "2055", "--set", "filter=tcp"), '"filter" has no effect: it is for "wire", which is left out when "collect" is'),
        (("run", "ddos", "--collect", "2055", "--set", "input=a.pcap"), '"input" has no effect'),
        (("run", "talkers", "-i", "lo", "--set", "sampling=9"), 'it is for "routers", which is left out without "collect" or "exports"'),
        (("connections", "--collect", "2055"), "flow exports hold totals and no packets"),
        (("run", "microbursts", "--collect", "2055"), "--collect was given"),
    ],
)
def test_what_cannot_work_is_refused(gale, arguments, message):
    assert message in gale(*arguments, status=2).stderr


def test_ddos_says_that_it_writes_no_samples(gale, tmp_path):
    capture, samples = write_exports(tmp_path / "exports.pcap", [Exporter().flows(record())]), tmp_path / "samples.pcap"
    errors = gale("run", "ddos", "--exports", capture, "--set", f"samples={samples}").stderr
    assert errors.count('"samples" has no effect, and no file is written') == 1 and not samples.exists()


def test_topologies_give_the_same_for_packets_and_for_their_records(gale, tmp_path):
    (tmp_path / "customers.csv").write_text("prefix,customer\n10.0.0.2/32,acme\n")
    data = frame(proto=6, payload=bytes(60))
    packets = write_pcap(tmp_path / "packets.pcap", [(T0 * 10**9 + n * 10**8, data) for n in range(6000)])
    router = Exporter()
    records = [router.flows(record(T0 + at, T0 + at + 29.9, 300, 30000), at=T0 + at + 30) for at in range(0, 600, 30)]
    exports = write_exports(tmp_path / "exports.pcap", records)
    table = ("--set", f"customers={tmp_path / 'customers.csv'}")
    for command in (("flows",), ("run", "talkers"), ("run", "customers", *table), ("run", "billing", *table)):
        expected = gale.rows(*command, packets)
        assert expected and gale.rows(*command, "--exports", exports) == expected
