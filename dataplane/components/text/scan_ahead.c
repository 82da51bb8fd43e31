// SPDX-License-Identifier: BSD-3-Clause
// Jobs lie in a ring. The task posts them in order, and it and its helpers claim them in order.
#include "scan_ahead.h"

#include <stdatomic.h>
#include <sys/param.h>

#include <gale/help.h>
#include <gale/prefetch.h>

// This is twice a callback's usual share, since the rest of a batch has to be copied to a queue.
#define LONGEST_CALL (400 * GALE_MICROSECOND)

enum {
	// Handing a job over and back takes several cache misses, which its lines must outweigh.
	JOB_LINES = 64,
	LINES_BETWEEN_CLOCKS = 16,
	JOB_BYTES = 16 << 10,
	JOBS = 32,
	// The task does about a quarter of the work on a line, so it cannot keep more helpers busy.
	MOST_HELPERS = 3,
	// A helper needs this many jobs to get it through the time that the task spends elsewhere.
	JOBS_PER_HELPER = 5,
	LEAST_LINES = 2 * JOB_LINES,
	BUDGET_PART = 64,
	RECLAIMED_JOBS = 8,
};

struct scan_job {
	// The task clears it to post the job. Its release store pairs with the acquire in is_done.
	_Alignas(GALE_CACHE_LINE) atomic_bool done;
	uint64_t scanned; // a bit for each good line
	unsigned count;
	uint16_t sizes[JOB_LINES];
	char *results; // for each line, its times and then its row
	_Alignas(GALE_CACHE_LINE) char text[JOB_BYTES + GALE_VIEW_PADDING];
	char scratch[2 * JOB_BYTES + GALE_VIEW_PADDING];
};

// A helper takes one of these for a job. Its exchange and its release store pair.
struct scan_seat {
	_Alignas(GALE_CACHE_LINE) atomic_bool taken;
	struct line_scanner scanner;
};

struct scan_ahead {
	gale_help help;
	// The store to `posted` publishes a job, and pairs with the load in claim.
	_Alignas(GALE_CACHE_LINE) _Atomic uint64_t posted, claimed;
	struct scan_seat seats[MOST_HELPERS];
	_Alignas(GALE_CACHE_LINE) struct scan_job *jobs; // NULL until the first lcore is idle
	size_t times_size, result_size;

	// Only the task uses the rest.
	_Alignas(GALE_CACHE_LINE) gale_task *task;
	const struct text_carry *carry;
	struct line_scanner scanner;
	bool refused; // by the budget
	int64_t deadline;
	const void *rows;
	int count, least_given;
	int next_given, next_posted; // the lines between these two are in jobs
	unsigned depth; // how many jobs are posted ahead
	uint64_t back; // a copy of `posted`, whose cache line the helpers take
	uint64_t front; // the number of the next job to give lines from
	uint64_t first_unsent; // rows that have not been sent may point into the jobs from this on

	// How far the text of the jobs that will be posted next has been fetched back.
	struct {
		uint64_t job;
		size_t done, size;
	} reclaimed;

	// The job before `front`.
	struct scan_cursor {
		const struct scan_job *job;
		const char *text;
		unsigned line, count;
		uint64_t scanned;
	} at;
};

static bool is_done(const struct scan_job *job)
{
	return atomic_load_explicit(&job->done, memory_order_acquire);
}

static bool has_unclaimed(const struct scan_ahead *ahead)
{
	return atomic_load_explicit(&ahead->claimed, memory_order_relaxed) <
	       atomic_load_explicit(&ahead->posted, memory_order_relaxed);
}

static struct scan_job *claim(struct scan_ahead *ahead)
{
	uint64_t next = atomic_load(&ahead->claimed);
	while (next < atomic_load(&ahead->posted))
		if (atomic_compare_exchange_weak(&ahead->claimed, &next, next + 1))
			return &ahead->jobs[next % JOBS];
	return NULL;
}

// A job's text is left in its helper's cache, and the stores that next fill it would each wait for
// a line to come back. So the task fetches a few lines at a time, while it has other work.
static void reclaim_text(struct scan_ahead *ahead, size_t bytes)
{
	typeof(ahead->reclaimed) *at = &ahead->reclaimed;
	if (at->job < ahead->back || at->done >= at->size) {
		at->job = MAX(at->job + 1, ahead->back);
		at->done = 0;
	}
	if (at->job >= ahead->back + RECLAIMED_JOBS)
		return;
	gale_prefetch_to_write(ahead->jobs[at->job % JOBS].text + at->done, bytes);
	at->done += bytes;
}

// Returns false if there was no job.
static bool do_job(struct scan_ahead *ahead, struct line_scanner *scanner)
{
	struct scan_job *job = claim(ahead);
	if (!job)
		return false;
	char *text = job->text, *scratch = job->scratch, *result = job->results;
	uint64_t scanned = 0;
	gale_prefetch(text, job->sizes[0]);
	for (unsigned i = 0; i < job->count; i++, result += ahead->result_size) {
		const gale_text line = { text, job->sizes[i] };
		// These were last in the task's cache.
		text += line.size;
		gale_prefetch(text + GALE_CACHE_LINE, i + 1 < job->count ? job->sizes[i + 1] : 0);
		gale_prefetch_to_write(result, ahead->result_size);
		if (scanner == &ahead->scanner)
			reclaim_text(ahead, 6 * GALE_CACHE_LINE);
		if (!scanner_is_blank(line) &&
		    scanner_scan(scanner, line, scratch, result + ahead->times_size,
				 (struct scanned_time *)result))
			scanned |= UINT64_C(1) << i;
		scratch += scanner_scratch_size(scanner, line.size);
	}
	job->scanned = scanned;
	atomic_store_explicit(&job->done, true, memory_order_release);
	return true;
}

static bool help(gale_help *request)
{
	struct scan_ahead *ahead = (struct scan_ahead *)request;
	for (struct scan_seat *seat = ahead->seats;
	     seat < ahead->seats + MOST_HELPERS && has_unclaimed(ahead); seat++) {
		if (atomic_load_explicit(&seat->taken, memory_order_relaxed) ||
		    atomic_exchange(&seat->taken, true))
			continue;
		const bool worked = do_job(ahead, &seat->scanner);
		atomic_store_explicit(&seat->taken, false, memory_order_release);
		return worked;
	}
	return false;
}

static size_t results_size(const struct scan_ahead *ahead)
{
	return roundup(JOB_LINES * ahead->result_size, GALE_CACHE_LINE);
}

static size_t jobs_size(const struct scan_ahead *ahead)
{
	return JOBS * (sizeof(struct scan_job) + results_size(ahead));
}

struct scan_ahead *scan_ahead_new(gale_task *task, const struct line_scanner *model,
				  const struct text_carry *carry, size_t time_count)
{
	struct scan_ahead *ahead = aligned_alloc(GALE_CACHE_LINE, sizeof *ahead);
	if (!ahead)
		return NULL;
	const size_t times_size = time_count * sizeof(struct scanned_time);
	*ahead = (struct scan_ahead){
		.help = { help },
		.times_size = times_size,
		.result_size = times_size + gale_output(task, PARSED_STREAM)->size,
		.task = task,
		.carry = carry,
	};
	ahead->refused = jobs_size(ahead) > gale_budget(task) / BUDGET_PART;
	scanner_init(&ahead->scanner, model->options, model->outputs);
	for (size_t i = 0; i < MOST_HELPERS; i++)
		scanner_init(&ahead->seats[i].scanner, model->options, model->outputs);
	return ahead;
}

void scan_ahead_free(struct scan_ahead *ahead)
{
	if (!ahead)
		return;
	gale_help_close(ahead->task, &ahead->help);
	scanner_free(&ahead->scanner);
	for (size_t i = 0; i < MOST_HELPERS; i++)
		scanner_free(&ahead->seats[i].scanner);
	if (ahead->jobs)
		gale_unreserve(ahead->task, jobs_size(ahead));
	free(ahead->jobs);
	free(ahead);
}

static bool make_jobs(struct scan_ahead *ahead)
{
	if (gale_reserve(ahead->task, jobs_size(ahead)) &&
	    !(ahead->jobs = aligned_alloc(GALE_CACHE_LINE, jobs_size(ahead))))
		gale_unreserve(ahead->task, jobs_size(ahead));
	ahead->refused = !ahead->jobs;
	return ahead->jobs;
}

static gale_text input_line(const struct scan_ahead *ahead, int index)
{
	return carry_text(ahead->carry, carry_row(ahead->carry, ahead->rows, (unsigned)index));
}

// Returns false if the next line is too long for a job, or a helper still has the job's place.
static bool post_job(struct scan_ahead *ahead)
{
	const uint64_t number = ahead->back;
	struct scan_job *job = &ahead->jobs[number % JOBS];
	if (number >= JOBS && !is_done(job))
		return false;
	size_t used = 0;
	int count = 0;
	for (; count < JOB_LINES && ahead->next_posted + count < ahead->count; count++) {
		const gale_text line = input_line(ahead, ahead->next_posted + count);
		if (line.size > JOB_BYTES - used)
			break;
		if (line.size)
			memcpy(job->text + used, line.data, line.size);
		used += job->sizes[count] = (uint16_t)line.size;
	}
	if (!count)
		return false;
	job->count = (unsigned)count;
	job->results = (char *)(ahead->jobs + JOBS) + number % JOBS * results_size(ahead);
	ahead->next_posted += count;
	atomic_store_explicit(&job->done, false, memory_order_relaxed);
	atomic_store_explicit(&ahead->posted, ++ahead->back, memory_order_release);
	ahead->reclaimed.size = used;
	return true;
}

static unsigned count_helpers(struct scan_ahead *ahead, unsigned lines)
{
	if (lines < LEAST_LINES || ahead->refused)
		return 0;
	const unsigned helpers = gale_help_ask(ahead->task, &ahead->help, MOST_HELPERS);
	return helpers && (ahead->jobs || make_jobs(ahead)) ? helpers : 0;
}

void scan_ahead_begin(struct scan_ahead *ahead, const void *rows, unsigned count,
		      unsigned least_given)
{
	ahead->depth = JOBS_PER_HELPER * count_helpers(ahead, count);
	ahead->deadline = ahead->depth ? gale_clock() + LONGEST_CALL : 0;
	ahead->rows = rows;
	ahead->count = (int)count;
	ahead->least_given = (int)least_given;
	ahead->first_unsent = ahead->front;
}

static bool should_yield(const struct scan_ahead *ahead)
{
	return ahead->depth ? gale_clock() > ahead->deadline : gale_should_yield(ahead->task);
}

static bool may_keep(const struct scan_ahead *ahead)
{
	return ahead->next_given >= ahead->least_given;
}

static void post_jobs(struct scan_ahead *ahead, gale_out *out)
{
	while (ahead->back < ahead->front + ahead->depth && ahead->next_posted < ahead->count) {
		if (ahead->back == ahead->first_unsent + JOBS) {
			gale_out_end(out);
			ahead->first_unsent = ahead->front;
		}
		if (!post_job(ahead))
			return;
	}
}

static void enter_front_job(struct scan_ahead *ahead)
{
	const struct scan_job *job = &ahead->jobs[ahead->front++ % JOBS];
	bool done;
	while (!(done = is_done(job)) && !should_yield(ahead) && do_job(ahead, &ahead->scanner))
		;
	ahead->at = (struct scan_cursor){ job, job->text, 0, job->count, done ? job->scanned : 0 };
	if (done)
		gale_prefetch(job->results, job->count * ahead->result_size);
}

// Lines that were kept cannot be offered again, so they are all given out, however long it takes.
static bool should_stop(const struct scan_ahead *ahead, const gale_out *out, bool is_in_job)
{
	const int given = ahead->next_given;
	return given == ahead->count ||
	       (given > 0 &&
		(gale_out_blocked(out) ||
		 ((is_in_job || given % LINES_BETWEEN_CLOCKS == 0) && should_yield(ahead))));
}

bool scan_ahead_next(struct scan_ahead *ahead, gale_out *out, struct scan_line *line)
{
	struct scan_cursor *at = &ahead->at;
	if (at->line == at->count) {
		if (should_stop(ahead, out, ahead->next_given < ahead->next_posted))
			return false;
		post_jobs(ahead, out);
		if (ahead->next_given == ahead->next_posted) {
			*line = (struct scan_line){ input_line(ahead, ahead->next_given),
						    ahead->next_given };
			ahead->next_given = ++ahead->next_posted;
			return true;
		}
		if (ahead->next_posted == ahead->count && may_keep(ahead))
			return false;
		enter_front_job(ahead);
	}
	const char *result = at->job->results + at->line * ahead->result_size;
	*line = (struct scan_line){
		.text = { at->text, at->job->sizes[at->line] },
		.index = ahead->next_given++,
		.row = at->scanned >> at->line & 1 ? result + ahead->times_size : NULL,
		.times = (const struct scanned_time *)result,
	};
	reclaim_text(ahead, GALE_CACHE_LINE);
	at->text += line->text.size;
	at->line++;
	return true;
}

unsigned scan_ahead_end(struct scan_ahead *ahead)
{
	if (!may_keep(ahead) && ahead->next_given < ahead->next_posted) {
		for (struct scan_job *job; (job = claim(ahead));)
			atomic_store_explicit(&job->done, true, memory_order_relaxed);
		ahead->front = ahead->back;
		ahead->next_posted = ahead->next_given;
	}
	const int taken = ahead->next_posted;
	ahead->next_given -= taken;
	ahead->next_posted = 0;
	return (unsigned)taken;
}

bool scan_ahead_keeps_lines(const struct scan_ahead *ahead)
{
	return ahead->next_given < 0;
}
