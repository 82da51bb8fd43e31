// SPDX-License-Identifier: BSD-3-Clause
// Jobs lie in a ring. The task posts them in order, and it and its helpers claim them in order.
#include "scan_ahead.h"

#include <stdatomic.h>
#include <sys/param.h>

#include <gale/help.h>

// This is twice a callback's usual share, since the rest of a batch has to be copied to a queue.
#define LONGEST_CALL (400 * GALE_MICROSECOND)

enum {
	CACHE_LINE = 64,
	JOB_LINES = 16,
	JOB_BYTES = 16 << 10,
	JOBS = GALE_BATCH_MAX / JOB_LINES,
	// The task does about a quarter of the work on a line, so it cannot keep more helpers busy.
	MOST_HELPERS = 3,
	// A helper needs this many jobs to get it through the time that the task spends downstream.
	JOBS_PER_HELPER = 12,
	LEAST_LINES = 4 * JOB_LINES,
	BUDGET_PART = 64,
};

struct scan_job {
	// The task clears it to post the job. Its release store pairs with the acquire in is_done.
	_Alignas(CACHE_LINE) atomic_bool done;
	uint32_t scanned; // a bit for each good line
	unsigned first, count; // in the batch
	uint16_t sizes[JOB_LINES];
	char *results; // for each line, its times and then its row
	_Alignas(CACHE_LINE) char text[JOB_BYTES + GALE_VIEW_PADDING];
	char scratch[2 * JOB_BYTES + GALE_VIEW_PADDING];
};

// A helper takes one of these for a job. Its exchange and its release store pair.
struct scan_seat {
	_Alignas(CACHE_LINE) atomic_bool taken;
	struct line_scanner scanner;
};

struct scan_ahead {
	gale_help help;
	// The store to `posted` publishes a job, and pairs with the load in claim.
	_Alignas(CACHE_LINE) _Atomic uint64_t posted, claimed;
	struct scan_seat seats[MOST_HELPERS];
	_Alignas(CACHE_LINE) struct scan_job *jobs; // NULL until the first lcore is idle
	size_t times_size, result_size;

	// Only the task uses the rest.
	_Alignas(CACHE_LINE) gale_task *task;
	const struct text_carry *carry;
	struct line_scanner scanner;
	bool refused; // by the budget
	int64_t deadline;
	const void *rows;
	unsigned count, next_line; // the first that is in no job
	unsigned depth; // how many jobs are posted ahead
	uint64_t first_job, front; // of this batch, and of its current line
	const struct scan_job *ready; // the front job, once it is known to be done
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

#ifdef __x86_64__
__attribute__((target("prfchw")))
#endif
static void
prefetch_for_writing(const char *bytes, size_t size)
{
	for (size_t at = 0; at < size; at += CACHE_LINE)
		__builtin_prefetch(bytes + at, 1);
}

static void prefetch(const char *bytes, size_t size)
{
	for (size_t at = 0; at < size; at += CACHE_LINE)
		__builtin_prefetch(bytes + at);
}

// Returns false if there was no job.
static bool do_job(struct scan_ahead *ahead, struct line_scanner *scanner)
{
	struct scan_job *job = claim(ahead);
	if (!job)
		return false;
	char *text = job->text, *scratch = job->scratch, *result = job->results;
	uint32_t scanned = 0;
	prefetch(text, job->sizes[0]);
	for (unsigned i = 0; i < job->count; i++, result += ahead->result_size) {
		const gale_text line = { text, job->sizes[i] };
		// These were last in the task's cache.
		text += line.size;
		prefetch(text + CACHE_LINE, i + 1 < job->count ? job->sizes[i + 1] : 0);
		prefetch_for_writing(result, ahead->result_size);
		scanned |=
			(uint32_t)scanner_scan(scanner, line, scratch, result + ahead->times_size,
					       (struct scanned_time *)result)
			<< i;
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
	return roundup(JOB_LINES * ahead->result_size, CACHE_LINE);
}

static size_t jobs_size(const struct scan_ahead *ahead)
{
	return JOBS * (sizeof(struct scan_job) + results_size(ahead));
}

struct scan_ahead *scan_ahead_new(gale_task *task, const struct line_scanner *model,
				  const struct text_carry *carry, size_t time_count)
{
	struct scan_ahead *ahead = aligned_alloc(CACHE_LINE, sizeof *ahead);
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
	    !(ahead->jobs = aligned_alloc(CACHE_LINE, jobs_size(ahead))))
		gale_unreserve(ahead->task, jobs_size(ahead));
	ahead->refused = !ahead->jobs;
	return ahead->jobs;
}

// Returns false if the next line is too long for a job, or a helper still has the job's place.
static bool post_job(struct scan_ahead *ahead, uint64_t number)
{
	struct scan_job *job = &ahead->jobs[number % JOBS];
	if (number >= JOBS && !is_done(job))
		return false;
	size_t used = 0;
	unsigned count = 0;
	for (; count < JOB_LINES && ahead->next_line + count < ahead->count; count++) {
		const gale_text line =
			carry_text(ahead->carry,
				   carry_row(ahead->carry, ahead->rows, ahead->next_line + count));
		if (line.size > JOB_BYTES - used)
			break;
		if (line.size)
			memcpy(job->text + used, line.data, line.size);
		used += job->sizes[count] = (uint16_t)line.size;
	}
	if (!count)
		return false;
	job->first = ahead->next_line;
	job->count = count;
	job->results = (char *)(ahead->jobs + JOBS) + number % JOBS * results_size(ahead);
	ahead->next_line += count;
	atomic_store_explicit(&job->done, false, memory_order_relaxed);
	atomic_store_explicit(&ahead->posted, number + 1, memory_order_release);
	// The next job's text is in a helper's cache, and a store to it would hold up all later
	// ones.
	prefetch_for_writing(ahead->jobs[(number + 1) % JOBS].text, used);
	return true;
}

bool scan_ahead_begin(struct scan_ahead *ahead, const void *rows, unsigned count)
{
	if (!ahead || count < LEAST_LINES || ahead->refused)
		return false;
	ahead->depth = JOBS_PER_HELPER * gale_help_ask(ahead->task, &ahead->help, MOST_HELPERS);
	ahead->deadline = gale_clock() + LONGEST_CALL;
	ahead->rows = rows;
	ahead->count = count;
	ahead->next_line = 0;
	ahead->first_job = ahead->front =
		atomic_load_explicit(&ahead->posted, memory_order_relaxed);
	ahead->ready = NULL;
	return ahead->depth && (ahead->jobs || make_jobs(ahead));
}

bool scan_ahead_should_yield(const struct scan_ahead *ahead)
{
	return gale_clock() > ahead->deadline;
}

// Returns the job that has a line, if it is done.
static const struct scan_job *job_for(struct scan_ahead *ahead, unsigned index)
{
	uint64_t posted = atomic_load_explicit(&ahead->posted, memory_order_relaxed);
	const struct scan_job *job;
	while (job = &ahead->jobs[ahead->front % JOBS],
	       ahead->front < posted && job->first + job->count <= index)
		ahead->front++;
	ahead->next_line = MAX(ahead->next_line, index);
	// No job is used twice for one batch, since the rows emitted may point into it.
	const uint64_t limit = MIN(ahead->front + ahead->depth, ahead->first_job + JOBS);
	while (posted < limit && ahead->next_line < ahead->count && post_job(ahead, posted))
		posted++;
	if (ahead->front == posted)
		return NULL;
	while (!is_done(job))
		if (scan_ahead_should_yield(ahead) || !do_job(ahead, &ahead->scanner))
			return NULL;
	prefetch(job->results, job->count * ahead->result_size);
	return job;
}

const char *scan_ahead_row(struct scan_ahead *ahead, unsigned index,
			   const struct scanned_time **times)
{
	const struct scan_job *job = ahead->ready;
	if (!job || index >= job->first + job->count)
		job = ahead->ready = job_for(ahead, index);
	if (!job || !(job->scanned >> (index - job->first) & 1))
		return NULL;
	const char *result = job->results + (index - job->first) * ahead->result_size;
	*times = (const struct scanned_time *)result;
	return result + ahead->times_size;
}

void scan_ahead_end(struct scan_ahead *ahead)
{
	for (struct scan_job *job; (job = claim(ahead));)
		atomic_store_explicit(&job->done, true, memory_order_relaxed);
}
