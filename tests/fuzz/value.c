// SPDX-License-Identifier: BSD-3-Clause
// Any text parses or is refused, what parses reads back from its own text, and JSON stays valid.
#include <assert.h>
#include <jansson.h>

#include <gale/net.h>
#include <gale/time_reader.h>

static void read_time(gale_text text, gale_time_options options)
{
	const char *option, *problem;
	gale_time_format *format = gale_time_format_new(&options, &option, &problem);
	if (format == NULL)
		return;
	gale_time_reader reader = gale_time_reader_new(format);
	gale_time time;
	gale_read_time(&reader, text, &time);
	gale_read_time(&reader, text, &time);
	gale_time_format_free(format);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *text = (const char *)data;
	for (gale_kind kind = GALE_U8; kind < GALE_TEXT; kind++) {
		uint64_t value[2], again[2];
		if (!gale_parse_value(kind, text, size, value))
			continue;
		gale_shown shown = gale_show(kind, value);
		assert(gale_parse_value(kind, shown.text, strlen(shown.text), again));
		assert(gale_compare(kind, value, again) == 0);
	}

	gale_buffer out = { 0 };
	gale_format_json_string(&out, text, size);
	json_t *json = json_loadb(out.data, out.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
	assert(json_is_string(json));
	json_decref(json);

	out.size = 0;
	gale_format_printable(&out, text, size);
	for (size_t i = 0; i < out.size; i++)
		assert((uint8_t)out.data[i] >= ' ');

	out.size = 0;
	gale_buffer_add(&out, text, size);
	gale_parse_address(gale_buffer_string(&out), 0, &(gale_address){ 0 });
	read_time((gale_text){ text, size }, (gale_time_options){ 0 });
	read_time((gale_text){ text, size }, (gale_time_options){ NULL, "-03:30", 2000 });
	read_time((gale_text){ text, size }, (gale_time_options){ "spreadsheet" });
	read_time((gale_text){ text, size }, (gale_time_options){ out.data });
	gale_parse_url(out.data, &(gale_url){ 0 });
	gale_buffer_free(&out);
	return 0;
}
