// SPDX-License-Identifier: BSD-3-Clause
// Finds the attacks in one second's totals and samples, and describes each in a row. It makes a few
// passes, any of which can yield between two items. Sums are integers, so that their order, which
// differs with the number of cores, changes nothing.
#include <math.h>
#include <sys/param.h>

#include <gale/buffer.h>
#include <gale/memory.h>
#include <gale/value.h>

#include "detector.h"

enum {
	AT_LIMIT = 1 << 20, // a load is a rate as a multiple of its limit, in these units
	// Connections are most of a network's ordinary traffic, so they count this much less in a
	// sum over a prefix, and in naming an attack. SYNs that open none are a sign of their own.
	CONNECTED_DISCOUNT = 10,
	// A client whose SYN was answered sends at least so many more packets.
	ANSWERS_PER_SYN = 2,
	LEAST_PORT_PERCENT = 5,
	// An exporter that samples makes one ordinary SYN look like thousands, so a sign of an
	// attack needs this many of its samples.
	LEAST_EVIDENCE = 10,
};

// No host adds more than this to its prefix, so that a sum cannot overflow.
#define HEAVIEST_LOAD ((int64_t)AT_LIMIT << 16)

// The ways in which traffic can be an attack.
enum { BY_SYNS, BY_REFLECTION, BY_VOLUME, SIGNS };
enum { SPORTS, DPORTS, SOURCES, DETAILS };

static const char *const kinds[CLASSES] = {
	[CLASS_SYN] = "syn_flood",      [CLASS_TCP] = "tcp_flood",
	[CLASS_ODD_TCP] = "tcp_flood",  [CLASS_REFLECTED] = "amplification",
	[CLASS_FRAGMENT] = "udp_flood", [CLASS_QUIC] = "udp_flood",
	[CLASS_UDP] = "udp_flood",      [CLASS_ICMP] = "icmp_flood",
	[CLASS_OTHER] = "ip_flood",
};

struct flood_report {
	enum flood_class traffic;
	uint64_t weight; // of all its samples
	struct flood_share {
		gale_ip value; // a port is in the first two bytes
		uint64_t weight;
	} top[DETAILS][FLOOD_TOP];
};

// A host or a prefix.
struct flood_target {
	struct flood_total total; // `hosts` is 0 unless this is exact
	struct flood_amount classes[CLASSES]; // estimated
	int64_t loads[SIGNS];
	uint64_t answers; // how many of a host's packets with an ACK can follow a SYN
	int64_t flooded_hosts, flooded_load; // those in a prefix that pass a limit of volume alone
	bool merged; // such a host is reported as a part of its prefix
	uint32_t sampling_rate; // the greatest
	struct flood_report *report; // if it gets a row
};

struct flood_detail {
	struct flood_report *report;
	uint64_t which;
	gale_ip value;
};

struct flood_connection {
	gale_ip src, dst;
	uint16_t sport, dport;
};

struct flood_answers {
	uint64_t packets, most;
};

struct flood_judge {
	struct flood_detector *detector;
	const struct flood_options *options;
	struct flood_window *window;
	gale_account account; // bounded by the numbers of samples and of busy hosts
	gale_arena reports;
	gale_table *hosts, *prefixes; // flood_target by address
	gale_table *connections; // flood_answers by flood_connection
	gale_table *details; // a weight by flood_detail
	size_t pass, attacks;
	struct flood_cursor cursor;
	gale_buffer text;
};

static void *add(gale_table *table, const void *key)
{
	void *value;
	gale_table_add(table, key, 0, 1, &value);
	return value;
}

static void *find(const gale_table *table, const void *key)
{
	void *value;
	gale_table_find(table, key, 0, 1, &value);
	return value;
}

static uint64_t scaled(uint64_t amount, double factor)
{
	return (uint64_t)MIN(round((double)amount * factor), 0x1p56);
}

static void add_scaled(struct flood_amount *sum, struct flood_amount amount, double factor)
{
	sum->packets += scaled(amount.packets, factor);
	sum->bytes += scaled(amount.bytes, factor);
}

static double inverse_chance(const struct flood_judge *judge, const struct flood_sample *sample)
{
	return MAX(ldexp(1 / sample->chance, (int)judge->window->lowest_level), 1);
}

// The traffic that a sample stands for.
static struct flood_amount estimate(const struct flood_judge *judge,
				    const struct flood_sample *sample)
{
	const double factor = inverse_chance(judge, sample);
	return (struct flood_amount){ scaled(sample->packets, factor),
				      scaled(sample->bytes, factor) };
}

static int64_t load_of(double amount, double limit)
{
	return (int64_t)MAX(MIN(amount / limit * AT_LIMIT, 0x1p52), -0x1p52);
}

static int64_t volume_of(const struct flood_limits *limits, struct flood_amount amount)
{
	return MAX(load_of((double)amount.packets, limits->packets),
		   load_of((double)amount.bytes, limits->bytes));
}

static double weight_of(enum flood_class traffic)
{
	const bool connected =
		traffic == CLASS_SYN || traffic == CLASS_TCP || traffic == CLASS_QUIC;
	return connected ? 1.0 / CONNECTED_DISCOUNT : 1;
}

static struct flood_amount sum_of(const struct flood_target *target, bool discounted)
{
	struct flood_amount sum = { 0 };
	for (unsigned i = 0; i < CLASSES; i++)
		add_scaled(&sum, target->classes[i], discounted ? weight_of(i) : 1);
	return sum;
}

// A connection had one SYN however long it is, so a few transfers cannot hide a SYN flood. Only as
// many of its samples count as a short one could have had.
static void count_answers(struct flood_judge *judge, struct flood_target *host,
			  const struct flood_sample *sample)
{
	const struct flood_connection key = { sample->src, sample->dst, sample->sport,
					      sample->dport };
	struct flood_answers *answers = add(judge->connections, &key);
	const uint64_t most = scaled((uint64_t)ANSWERS_PER_SYN * MAX(sample->sampling_rate, 1),
				     inverse_chance(judge, sample));
	host->answers -= MIN(answers->packets, answers->most);
	answers->packets += estimate(judge, sample).packets;
	answers->most = MAX(answers->most, most);
	host->answers += MIN(answers->packets, answers->most);
}

// Each pass handles one item, and returns false if there was none left.

static bool copy_busy_host(struct flood_judge *judge)
{
	const struct flood_total *total =
		gale_table_next(judge->window->hosts, &judge->cursor.table);
	if (total != NULL)
		((struct flood_target *)add(judge->hosts,
					    gale_table_key(judge->window->hosts, total)))
			->total = *total;
	return total != NULL;
}

static bool tally_sample(struct flood_judge *judge)
{
	const struct flood_sample *sample = window_next_sample(judge->window, &judge->cursor);
	if (sample == NULL)
		return false;
	const gale_prefix prefix = flood_prefix_of(judge->options, &sample->dst);
	const struct flood_total *around = find(judge->window->prefixes, &prefix.ip);
	const bool may_be_spread =
		judge->options->spread > 0 &&
		(judge->window->incomplete ||
		 (around != NULL && flood_is_busy(&judge->options->limits, around->amount)));
	struct flood_target *host =
		may_be_spread ? add(judge->hosts, &sample->dst) : find(judge->hosts, &sample->dst);
	if (host != NULL) {
		add_scaled(&host->classes[sample->traffic % CLASSES], estimate(judge, sample), 1);
		host->sampling_rate = MAX(host->sampling_rate, sample->sampling_rate);
		if (sample->traffic == CLASS_TCP)
			count_answers(judge, host, sample);
	}
	return true;
}

// The samples give each class its share of an exact total.
static void fit_to_total(struct flood_target *host)
{
	const struct flood_amount sampled = sum_of(host, false), exact = host->total.amount;
	const double per_packet = (double)exact.packets / (double)(sampled.packets ?: 1);
	host->answers = scaled(host->answers, per_packet);
	for (struct flood_amount *at = host->classes; at < host->classes + CLASSES; at++) {
		at->packets = scaled(at->packets, per_packet);
		at->bytes = scaled(at->bytes, (double)exact.bytes / (double)(sampled.bytes ?: 1));
	}
}

static struct flood_target *prefix_around(struct flood_judge *judge,
					  const struct flood_target *host)
{
	const gale_prefix around =
		flood_prefix_of(judge->options, gale_table_key(judge->hosts, host));
	return add(judge->prefixes, &around.ip);
}

static void add_to_prefix(struct flood_target *prefix, const struct flood_target *host,
			  int64_t volume, int64_t most)
{
	prefix->loads[BY_SYNS] += MAX(MIN(host->loads[BY_SYNS], most), -most);
	prefix->loads[BY_REFLECTION] += MIN(host->loads[BY_REFLECTION], most);
	prefix->loads[BY_VOLUME] += MIN(volume, most);
	for (unsigned i = 0; i < CLASSES; i++)
		add_scaled(&prefix->classes[i], host->classes[i],
			   volume > most ? (double)most / (double)volume : 1);
	add_scaled(&prefix->total.amount, host->total.amount, 1);
	prefix->sampling_rate = MAX(prefix->sampling_rate, host->sampling_rate);
}

static bool weigh_host(struct flood_judge *judge)
{
	struct flood_target *host = gale_table_next(judge->hosts, &judge->cursor.table);
	if (host == NULL)
		return false;
	const struct flood_limits *limits = &judge->options->limits;
	if (host->total.hosts > 0)
		fit_to_total(host);
	else
		host->total.amount = sum_of(host, false);
	host->loads[BY_SYNS] = load_of((double)host->classes[CLASS_SYN].packets -
					       (double)host->answers / ANSWERS_PER_SYN,
				       limits->syns);
	host->loads[BY_REFLECTION] =
		load_of((double)host->classes[CLASS_REFLECTED].bytes, limits->reflected_bytes);
	host->loads[BY_VOLUME] = volume_of(limits, host->total.amount);
	if (judge->options->spread == 0)
		return true;
	struct flood_target *prefix = prefix_around(judge, host);
	if (host->loads[BY_VOLUME] >= AT_LIMIT) {
		prefix->flooded_hosts++;
		prefix->flooded_load += MIN(host->loads[BY_VOLUME], HEAVIEST_LOAD);
	} else {
		// It takes `spread` such hosts to reach a limit.
		add_to_prefix(prefix, host, volume_of(limits, sum_of(host, true)),
			      AT_LIMIT / judge->options->spread + 1);
	}
	return true;
}

// Where `spread` hosts are flooded, that is one attack on their prefix. A host that gets over twice
// as much as the others together is a target of its own.
static bool merge_flooded_host(struct flood_judge *judge)
{
	struct flood_target *host = gale_table_next(judge->hosts, &judge->cursor.table);
	if (host == NULL || judge->options->spread == 0)
		return false;
	const int64_t load = MIN(host->loads[BY_VOLUME], HEAVIEST_LOAD);
	if (load < AT_LIMIT)
		return true;
	struct flood_target *prefix = prefix_around(judge, host);
	host->merged = prefix->flooded_hosts >= judge->options->spread &&
		       load <= 2 * (prefix->flooded_load - load);
	if (host->merged)
		add_to_prefix(prefix, host, load, HEAVIEST_LOAD);
	return true;
}

static enum flood_class main_class(const struct flood_limits *limits,
				   const struct flood_target *target)
{
	enum flood_class main = CLASS_OTHER;
	double greatest = 0;
	for (unsigned i = 0; i < CLASSES; i++) {
		const double load = (double)volume_of(limits, target->classes[i]) * weight_of(i);
		main = load > greatest ? i : main;
		greatest = MAX(greatest, load);
	}
	// Only the first fragment of a large answer has its ports.
	const bool answers =
		target->classes[CLASS_REFLECTED].bytes >= target->classes[CLASS_FRAGMENT].bytes / 8;
	return main == CLASS_FRAGMENT && answers ? CLASS_REFLECTED : main;
}

// An attack can show several signs. The one that is furthest over its limit names it.
static void report_if_attacked(struct flood_judge *judge, struct flood_target *target)
{
	const uint64_t least =
		target->sampling_rate > 1 ? (uint64_t)LEAST_EVIDENCE * target->sampling_rate : 0;
	int64_t *loads = target->loads;
	if (loads[BY_SYNS] < load_of((double)least, judge->options->limits.syns))
		loads[BY_SYNS] = 0;
	if (target->classes[CLASS_REFLECTED].packets < least)
		loads[BY_REFLECTION] = 0;
	const int64_t greatest = MAX(MAX(loads[BY_SYNS], loads[BY_REFLECTION]), loads[BY_VOLUME]);
	if (greatest < AT_LIMIT)
		return;
	judge->attacks++;
	target->report = gale_arena_alloc(&judge->reports, sizeof *target->report);
	target->report->traffic = greatest == loads[BY_SYNS] ? CLASS_SYN
				  : greatest == loads[BY_REFLECTION]
					  ? CLASS_REFLECTED
					  : main_class(&judge->options->limits, target);
}

static bool judge_prefix(struct flood_judge *judge)
{
	struct flood_target *prefix = gale_table_next(judge->prefixes, &judge->cursor.table);
	if (prefix == NULL)
		return false;
	const struct flood_total *exact =
		find(judge->window->prefixes, gale_table_key(judge->prefixes, prefix));
	if (exact != NULL &&
	    (!judge->window->incomplete || exact->amount.packets > prefix->total.amount.packets))
		prefix->total.amount = exact->amount;
	prefix->total.hosts = exact != NULL ? exact->hosts : 0;
	report_if_attacked(judge, prefix);
	return true;
}

static const struct flood_target *attacked_prefix(const struct flood_judge *judge,
						  const gale_ip *ip)
{
	const gale_prefix around = flood_prefix_of(judge->options, ip);
	const struct flood_target *prefix = find(judge->prefixes, &around.ip);
	return prefix != NULL && prefix->report != NULL ? prefix : NULL;
}

// A host in an attacked prefix is part of that attack, unless it is flooded by itself.
static bool judge_host(struct flood_judge *judge)
{
	struct flood_target *host = gale_table_next(judge->hosts, &judge->cursor.table);
	if (host == NULL)
		return false;
	const bool own_attack = (host->loads[BY_VOLUME] >= AT_LIMIT && !host->merged) ||
				!attacked_prefix(judge, gale_table_key(judge->hosts, host));
	if (own_attack && (host->total.hosts > 0 || judge->window->incomplete))
		report_if_attacked(judge, host);
	return true;
}

static bool count_details(struct flood_judge *judge)
{
	const struct flood_sample *sample =
		judge->attacks > 0 ? window_next_sample(judge->window, &judge->cursor) : NULL;
	if (sample == NULL)
		return false;
	const struct flood_target *target = find(judge->hosts, &sample->dst);
	if (target == NULL || target->report == NULL)
		target = attacked_prefix(judge, &sample->dst);
	if (target == NULL || target->report->traffic != sample->traffic)
		return true;
	struct flood_report *report = target->report;
	const struct flood_amount amount = estimate(judge, sample);
	const uint64_t weight = report->traffic == CLASS_REFLECTED ? amount.bytes : amount.packets;
	const struct flood_detail details[DETAILS] = {
		{ report, SPORTS, { { sample->sport >> 8, (uint8_t)sample->sport } } },
		{ report, DPORTS, { { sample->dport >> 8, (uint8_t)sample->dport } } },
		{ report, SOURCES, sample->src },
	};
	void *weights[DETAILS];
	gale_table_add(judge->details, details, sizeof details[0], DETAILS, weights);
	for (size_t i = 0; i < DETAILS; i++)
		*(uint64_t *)weights[i] += weight;
	report->weight += weight;
	return true;
}

static bool rank_detail(struct flood_judge *judge)
{
	const uint64_t *weight = gale_table_next(judge->details, &judge->cursor.table);
	if (weight == NULL)
		return false;
	const struct flood_detail *detail = gale_table_key(judge->details, weight);
	struct flood_share share = { detail->value, *weight },
			   *top = detail->report->top[detail->which];
	for (size_t i = 0; i < FLOOD_TOP; i++) {
		if (share.weight > top[i].weight ||
		    (share.weight == top[i].weight &&
		     gale_ip_compare(&share.value, &top[i].value) < 0)) {
			const struct flood_share displaced = top[i];
			top[i] = share;
			share = displaced;
		}
	}
	return true;
}

// "53, 123", with "many" for ports that have no large share. Traffic without ports has none.
static void list_ports(gale_buffer *out, const struct flood_report *report, size_t which)
{
	if (report->traffic == CLASS_ICMP || report->traffic == CLASS_OTHER || report->weight == 0)
		return;
	const size_t start = out->size;
	uint64_t listed = 0;
	for (const struct flood_share *at = report->top[which], *end = at + FLOOD_TOP;
	     at < end && at->weight > report->weight / (100 / LEAST_PORT_PERCENT); at++) {
		gale_buffer_printf(out, "%s%d", out->size > start ? ", " : "",
				   at->value.bytes[0] << 8 | at->value.bytes[1]);
		listed += at->weight;
	}
	if (listed < report->weight / 2)
		gale_buffer_add_string(out, listed ? ", many" : "many");
}

// "192.0.2.7 (40%), 192.0.2.9 (<1%)"
static void list_sources(gale_buffer *out, const struct flood_report *report)
{
	const struct flood_share *top = report->top[SOURCES];
	for (size_t i = 0; i < FLOOD_TOP && top[i].weight > 0; i++) {
		const double percent = 100 * (double)top[i].weight / (double)report->weight;
		gale_buffer_printf(out, "%s%s (%s%.0f%%)", i > 0 ? ", " : "",
				   gale_show(GALE_IP, &top[i].value).text, percent < 1 ? "<" : "",
				   MAX(percent, 1));
	}
}

static void emit(struct flood_judge *judge, const struct flood_target *target, gale_prefix prefix)
{
	const struct flood_report *report = target->report;
	gale_buffer *text = &judge->text;
	text->size = 0;
	gale_buffer_printf(text, "%s/%d", gale_show(GALE_IP, &prefix.ip).text, prefix.length);
	const size_t sports = text->size;
	list_ports(text, report, SPORTS);
	const size_t dports = text->size;
	list_ports(text, report, DPORTS);
	const size_t sources = text->size;
	list_sources(text, report);
	struct flood_row row = {
		.window = { judge->window->start },
		.dst = prefix.ip,
		.pps = target->total.amount.packets,
		.bps = 8 * target->total.amount.bytes,
		.hosts = MAX(target->total.hosts, 1),
		.target = { text->data, sports },
		.kind = { kinds[report->traffic], strlen(kinds[report->traffic]) },
		.sports = { text->data + sports, dports - sports },
		.dports = { text->data + dports, sources - dports },
		.sources = { text->data + sources, text->size - sources },
	};
	memcpy(row.marks, judge->window->marks, sizeof row.marks);
	gale_out out = gale_out_begin(judge->detector->task, 0);
	GALE_EMIT(&out, GALE_UNANCHORED, row);
	gale_out_end(&out);
}

static bool emit_prefix(struct flood_judge *judge)
{
	const struct flood_target *prefix = gale_table_next(judge->prefixes, &judge->cursor.table);
	if (prefix != NULL && prefix->report != NULL)
		emit(judge, prefix,
		     flood_prefix_of(judge->options, gale_table_key(judge->prefixes, prefix)));
	return prefix != NULL;
}

static bool emit_host(struct flood_judge *judge)
{
	const struct flood_target *host = gale_table_next(judge->hosts, &judge->cursor.table);
	if (host != NULL && host->report != NULL) {
		const gale_ip *address = gale_table_key(judge->hosts, host);
		emit(judge, host, (gale_prefix){ *address, gale_ip_is4(address) ? 32 : 128 });
	}
	return host != NULL;
}

static bool (*const passes[])(struct flood_judge *judge) = {
	copy_busy_host, tally_sample,  weigh_host,  merge_flooded_host, judge_prefix,
	judge_host,     count_details, rank_detail, emit_prefix,        emit_host,
};

struct flood_judge *judge_new(struct flood_detector *detector, struct flood_window *window)
{
	struct flood_judge *judge = gale_alloc(1, sizeof *judge);
	*judge = (struct flood_judge){ detector, detector->options, window,
				       .account = { detector->task, .overdraw = true },
				       .reports = { &judge->account } };
	judge->hosts =
		gale_table_new_on(&judge->account, sizeof(gale_ip), sizeof(struct flood_target));
	judge->prefixes =
		gale_table_new_on(&judge->account, sizeof(gale_ip), sizeof(struct flood_target));
	judge->connections = gale_table_new_on(&judge->account, sizeof(struct flood_connection),
					       sizeof(struct flood_answers));
	judge->details =
		gale_table_new_on(&judge->account, sizeof(struct flood_detail), sizeof(uint64_t));
	return judge;
}

// Frees one piece, and returns true once the judge is gone.
static bool dismantle(struct flood_judge *judge)
{
	gale_table **tables[] = { &judge->hosts, &judge->prefixes, &judge->connections,
				  &judge->details };
	for (size_t i = 0; i < GALE_COUNT(tables); i++) {
		if (*tables[i] != NULL) {
			*tables[i] = gale_table_dismantle(*tables[i]) ? NULL : *tables[i];
			return false;
		}
	}
	struct flood_window *window = judge->window;
	if (window->prefixes != NULL &&
	    !gale_table_pool_give(&judge->detector->prefix_tables, window->prefixes))
		return false;
	window->prefixes = NULL;
	if (!gale_arena_dismantle(&judge->reports) || !window_dismantle(judge->detector, window))
		return false;
	gale_buffer_free(&judge->text);
	free(judge);
	return true;
}

bool judge_step(struct flood_judge *judge)
{
	const gale_task *task = judge->detector->task;
	for (unsigned done = 1; judge->pass < GALE_COUNT(passes); done++) {
		if (!passes[judge->pass](judge)) {
			judge->pass++;
			judge->cursor = (struct flood_cursor){ 0 };
		}
		if (done % 32 == 0 && gale_should_yield(task))
			return false;
	}
	while (!dismantle(judge))
		if (gale_should_yield(task))
			return false;
	return true;
}

void judge_cancel(struct flood_judge *judge)
{
	while (judge != NULL && !dismantle(judge))
		continue;
}
