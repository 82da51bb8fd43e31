// SPDX-License-Identifier: BSD-3-Clause
// A spout to start from: it reads a small file again and again, such as a counter in /sys.
//
// Reading can block, so it happens on an I/O thread. A feed (gale/feed.h) takes the records from
// there to the lcore, and looks after back-pressure and the memory budget.
#include <gale/feed.h>
#include <gale/file.h>
#include <gale/gale.h>

enum { MAX_BYTES = 4096 };

struct probe_options {
	const char *file;
	int64_t every, count;
};

static const gale_option option_table[] = {
	GALE_OPTION(struct probe_options, file, TEXT, "the file to read", .required = true,
		    .reads = true),
	GALE_OPTION(struct probe_options, every, DURATION, "how often", .fallback = "1s",
		    .min = GALE_MILLISECOND),
	GALE_OPTION(struct probe_options, count, INTEGER,
		    "end after so many readings; 0 for never"),
};

struct probe {
	gale_feed *feed; // GALE_FEED_CALLBACKS expects this first
	gale_counter *unreadable;
};

// Each line of the file becomes a row.
static void read_once(gale_feed *feed, gale_task *task)
{
	const struct probe_options *options = gale_options(task);
	gale_parcel *parcel = gale_parcel_new(options->file);
	const int error = gale_read_file(options->file, MAX_BYTES, &parcel->bytes);
	if (error == 0) {
		gale_parcel_cut_lines(parcel, 0, MAX_BYTES);
		gale_feed_put(feed, parcel);
		return;
	}
	gale_parcel_free(parcel);
	gale_count(((struct probe *)gale_state(task))->unreadable, 1);
	gale_warn(task, "cannot read %s: %s", options->file, strerror(error));
	gale_fault(task, "some readings are missing"); // the run goes on, and exits 1 at its end
}

// This is the I/O thread. gale_feed_wait returns early when the lcore has news, and false at the
// end.
static void run(gale_feed *feed, void *task)
{
	const struct probe_options *options = gale_options(task);
	int64_t due = gale_clock(), readings = 0;
	for (bool going = true; going;) {
		const bool ended = options->count > 0 && readings == options->count;
		const int64_t wait = due - gale_clock();
		if (!ended && wait <= 0 && gale_feed_hungry(feed)) {
			read_once(feed, task);
			due = gale_clock() + options->every;
			if (++readings == options->count)
				gale_feed_end(feed);
		} else {
			going = gale_feed_wait(feed, wait > 0 ? wait : GALE_SECOND);
		}
		for (gale_parcel *parcel; (parcel = gale_feed_returned(feed));)
			gale_parcel_free(parcel);
	}
}

static bool open_probe(gale_task *task)
{
	struct probe *probe = gale_state(task);
	probe->unreadable = gale_counter_new(task, "unreadable");
	// A reading cannot be made again, so there is nothing to replay or to save.
	probe->feed = gale_feed_open(task, (gale_feed_settings){ run, task, .fleeting = true });
	return probe->feed != NULL;
}

static void close_probe(gale_task *task)
{
	gale_feed_close(((struct probe *)gale_state(task))->feed);
}

static const gale_field fields[] = {
	GALE_FEED_FIELD(record, "text", "a line of the file"),
	GALE_FEED_FIELD(origin, "file", "its name"),
};

GALE_SPOUT(probe, .help = "Reads a small file at an interval, and emits its lines.",
	   .traits = GALE_LIVE, .options = GALE_OPTIONS(struct probe_options, option_table),
	   .output = GALE_SCHEMA(gale_feed_row, fields), .state_size = sizeof(struct probe),
	   .open = open_probe, .close = close_probe, GALE_FEED_CALLBACKS);
GALE_EXPORT(probe_spout)
