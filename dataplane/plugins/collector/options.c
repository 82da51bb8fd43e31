// SPDX-License-Identifier: BSD-3-Clause
// Declares and checks the options of the `collector` spout.
#include "options.h"

#include <gale/capture.h>
#include <gale/value.h>

#define DAY (86400 * GALE_SECOND)
// Many routers send their templates and options every ten minutes.
#define USUAL_WAIT (900 * GALE_SECOND)
// All that has waited is shifted to one time, where a longer backlog would look like a flood.
#define SHIFTED_WAIT (3 * GALE_SECOND)
#define OPTION(...) GALE_OPTION(struct collector_options, __VA_ARGS__)
#define SETTING(member, kind, help, ...)                                                           \
	{                                                                                          \
#member, GALE_OPTION_##kind, offsetof(struct collector_options, decoding.member),  \
			help, __VA_ARGS__                                                          \
	}

const gale_option collector_option_table[] = {
	OPTION(collect, TEXT,
	       "ADDRESS:PORT to listen on by UDP, such as 0.0.0.0:2055; a port alone is on "
	       "loopback"),
	OPTION(exports, LIST, "captures of the exports instead, folders of them, or -",
	       .reads = true),
	OPTION(sampling, LIST, "the sampling rate of exporters that send none: N, or PREFIX=N"),
	OPTION(sampling_override, LIST,
	       "the sampling rate to use whatever an exporter sends: N, or PREFIX=N"),
	OPTION(allow, LIST, "take datagrams only from these addresses or prefixes"),
	SETTING(lateness, DURATION,
		"how long a window waits for records; set it above the exporters' active timeout",
		.fallback = "60s", .max = DAY),
	OPTION(overdue, CHOICE,
	       "for a record that began more than `lateness` ago: fold counts its older part in "
	       "the "
	       "oldest open window, and shift moves all of it to begin there",
	       .fallback = "fold", .choices = GALE_CHOICES("fold", "shift")),
	OPTION(spread, DURATION,
	       "cut records at multiples of this, or 0 for never; by default, to fit later windows",
	       .max = DAY),
	SETTING(wait, DURATION,
		"how long data waits for its template or its sampling rate; by default 15m, or 3s "
		"with overdue: shift",
		.max = DAY),
	SETTING(max_waiting, SIZE, "the most data that waits; one exporter may have a quarter",
		.fallback = "64MiB"),
	SETTING(max_skew, DURATION, "an exporter's clock that is off by more is corrected",
		.fallback = "30s", .max = 36500 * DAY),
	SETTING(max_exporters, INTEGER, "further exporters are ignored", .fallback = "4096",
		.min = 1, .max = 1 << 20),
	OPTION(buffer, SIZE, "the socket's receive buffer", .fallback = "32MiB", .min = 4096,
	       .max = 1 << 30),
};

static bool read_prefix(gale_node *node, const char *option, const char *text, size_t size,
			gale_prefix *prefix)
{
	const char *why = gale_parse_prefix(text, size, prefix);
	return !why || gale_refuse(node, option, "\"%.*s\" is no address or prefix: %s", (int)size,
				   text, why);
}

static bool read_allowed(gale_node *node, struct collector_options *options)
{
	const gale_list list = options->allow;
	gale_prefix *prefixes = gale_node_alloc(node, list.count, sizeof *prefixes);
	for (size_t i = 0; i < list.count; i++)
		if (!read_prefix(node, "allow", list.items[i], strlen(list.items[i]), &prefixes[i]))
			return false;
	if (list.count)
		options->decoding.allowed = gale_prefix_map_new(prefixes, list.count, SIZE_MAX);
	return true;
}

static bool read_rates(gale_node *node, const char *option, gale_list list,
		       struct configured_rates *rates)
{
	gale_prefix *prefixes = gale_node_alloc(node, list.count, sizeof *prefixes);
	rates->rates = gale_node_alloc(node, list.count, sizeof *rates->rates);
	uint32_t count = 0;
	for (size_t i = 0; i < list.count; i++) {
		const char *text = list.items[i], *equals = strchr(text, '=');
		const char *number = equals ? equals + 1 : text;
		uint32_t rate;
		if (!gale_parse_value(GALE_U32, number, strlen(number), &rate) || rate == 0)
			return gale_refuse(
				node, option,
				"expected N or PREFIX=N, where one packet in N is sampled, "
				"such as 1000 or 192.0.2.1=1000; found \"%s\"",
				text);
		if (!equals && rates->others)
			return gale_refuse(node, option, "only one rate can be without a prefix");
		if (!equals) {
			rates->others = rate;
			continue;
		}
		if (!read_prefix(node, option, text, equals - text, &prefixes[count]))
			return false;
		for (uint32_t earlier = 0; earlier < count; earlier++)
			if (memcmp(&prefixes[earlier], &prefixes[count], sizeof *prefixes) == 0)
				return gale_refuse(node, option, "%.*s has two rates",
						   (int)(equals - text), text);
		rates->rates[count++] = rate;
	}
	if (count)
		rates->map = gale_prefix_map_new(prefixes, count, SIZE_MAX);
	return true;
}

static bool declare_input(gale_node *node, struct collector_options *options)
{
	if (!options->collect == !options->exports.count)
		return gale_refuse(node, NULL,
				   "give either collect (ADDRESS:PORT) or exports (captures)");
	if (!options->collect)
		return gale_captures_declare(node, "exports", options->exports);
	const char *why = gale_parse_address(options->collect, 0, &options->address);
	gale_declare_traits(node, GALE_LIVE | GALE_EXTERNAL);
	return !why ||
	       gale_refuse(node, "collect", "cannot listen on \"%s\": %s", options->collect, why);
}

bool collector_declare(gale_node *node, void *argument)
{
	struct collector_options *options = argument;
	if (gale_declare_parallelism(node, 1) != 1)
		return gale_refuse(node, "parallelism",
				   "an exporter's datagrams are read in order, so it has one task");
	if (!gale_option_given(node, "spread"))
		options->spread = -1;
	if (!gale_option_given(node, "wait"))
		options->decoding.wait =
			options->overdue == OVERDUE_SHIFT ? SHIFTED_WAIT : USUAL_WAIT;
	return declare_input(node, options) && read_allowed(node, options) &&
	       read_rates(node, "sampling", options->sampling, &options->decoding.defaults) &&
	       read_rates(node, "sampling_override", options->sampling_override,
			  &options->decoding.overrides);
}

void collector_release(void *argument)
{
	const struct decoder_settings *settings = &((struct collector_options *)argument)->decoding;
	gale_prefix_map_free(settings->allowed);
	gale_prefix_map_free(settings->defaults.map);
	gale_prefix_map_free(settings->overrides.map);
}
