// SPDX-License-Identifier: BSD-3-Clause
// The thread that supervises a child. It uses epoll directly, since the task arms the child's pipes
// from its lcore, and libevent could allow that only with a lock.
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <gale/deal.h>
#include <gale/duration.h>
#include <gale/file.h>
#include <gale/net.h>

#include "shell.h"

#define CHECK_PERIOD (100 * GALE_MILLISECOND)
#define STOPPED_LIMIT GALE_SECOND
#define EXIT_GRACE GALE_SECOND
#define HEALTHY_AFTER (2 * GALE_SECOND)

enum {
	RING_DEPTH = 64,
	ERRORS_READ = 256 << 10, // all that its pipe holds
	SCRIPT_MAX = 16 << 20, // only so much of a script is compared
	BUSY_TIMEOUTS = 20, // times the timeout, for a child that is computing
	BUSY_SHARE = 50, // a child is computing if it uses over 1/BUSY_SHARE of a CPU
};

// What the health checks remember about one process.
struct shell_health {
	int64_t checked_at, running_at, busy_at, cpu_ns;
	const char *kill_reason;
};

static void print_logs(gale_io *io)
{
	for (char *text; (text = gale_io_try_take(io));) {
		fputs(text, stderr);
		free(text);
	}
}

// The child does not write to Gale's standard error itself, where it would hang if nobody read.
static void relay_errors(const gale_process *process)
{
	char text[ERRORS_READ];
	const ssize_t size = read(process->errors, text, sizeof text);
	if (size > 0)
		fwrite(text, 1, size, stderr);
}

// Returns 0 or an errno. end_child follows either way.
static int start_child(struct shell_child *child)
{
	const char *temporary = getenv("TMPDIR");
	child->pid_folder = gale_sprintf("%s/gale-pids-XXXXXX",
					 temporary && temporary[0] == '/' ? temporary : P_tmpdir);
	if (mkdtemp(child->pid_folder))
		return gale_process_start(&child->process,
					  (gale_process_settings){ child->options->words,
								   child->options->folder,
								   child->pid_folder });
	const int error = errno;
	free(child->pid_folder);
	child->pid_folder = NULL;
	return error;
}

// Returns its wait status.
static int end_child(struct shell_child *child)
{
	if (!child->pid_folder)
		return 0;
	gale_process_kill(&child->process);
	relay_errors(&child->process);
	const int status = gale_process_end(&child->process);
	rmdir(child->pid_folder); // in case the process never started
	free(child->pid_folder);
	return status;
}

// Returns 0 if there is no script, or it cannot be read.
static uint64_t hash_script(const struct shell_child *child)
{
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	if (child->options->script)
		gale_read_file(child->options->script, SCRIPT_MAX, &text);
	return text.size ? gale_stable_hash(text.data, text.size) : 0;
}

// A reload does not restart the child, which would lose its state, so it fails for an edited
// script.
static void answer_reloads(struct shell_child *child)
{
	for (; child->reloads; child->reloads--) {
		const uint64_t hash = hash_script(child);
		GALE_AUTO_FREE char *failure =
			hash && hash != child->script_hash
				? gale_sprintf("%s has changed; restart the run to apply the edit",
					       child->options->script)
				: NULL;
		gale_reload_end(child->task, failure);
	}
}

static int64_t cpu_time(pid_t pid)
{
	clockid_t clock;
	struct timespec time;
	if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
		return 0;
	return gale_nanoseconds(time);
}

// Returns why the child must be killed, or NULL.
static const char *check_health(struct shell_child *child, struct shell_health *health)
{
	const gale_process *process = &child->process;
	int64_t now = gale_clock(), cpu_ns = cpu_time(child->reported_pid ?: process->pid);
	// If this thread was held up too, as on a suspended machine, nothing is known of that time.
	if (cpu_ns - health->cpu_ns > CHECK_PERIOD / BUSY_SHARE ||
	    now - health->checked_at > GALE_SECOND)
		health->busy_at = now;
	health->cpu_ns = cpu_ns;
	health->checked_at = now;

	int state = gale_process_state(process), unread = 0;
	if (state != CLD_STOPPED)
		health->running_at = now;
	if (state && state != CLD_STOPPED)
		gale_process_kill(process); // what it started may still hold its output open
	if (now - health->running_at > STOPPED_LIMIT)
		return "was stopped by a signal";
	int64_t since = child->awaited_since;
	ioctl(process->output, FIONREAD, &unread);
	if (!since || unread)
		return NULL;
	if (now - MAX(since, health->busy_at) > child->options->timeout)
		return "neither answered nor computed within its timeout";
	return now - since > BUSY_TIMEOUTS * child->options->timeout ? "computes without end"
								     : NULL;
}

// Returns true when the task gives the process up, and false when stopping.
static bool watch(struct shell_child *child, gale_io *io, struct shell_health *health)
{
	while (!child->given_up) {
		if (gale_io_stopping(io))
			return false;
		struct epoll_event events[4];
		int count = epoll_wait(child->epoll, events, GALE_COUNT(events),
				       CHECK_PERIOD / GALE_MILLISECOND);
		for (int i = 0; i < count; i++) {
			if (events[i].data.fd == child->process.errors) {
				relay_errors(&child->process);
				continue;
			}
			if (events[i].data.fd != gale_io_fd(io)) {
				gale_wake(child->task);
				continue;
			}
			gale_io_arm(io);
			print_logs(io);
		}
		answer_reloads(child);
		if (!health->kill_reason && gale_clock() - health->checked_at >= CHECK_PERIOD &&
		    (health->kill_reason = check_health(child, health)))
			gale_process_kill(&child->process);
	}
	return true;
}

// Writes what is unsent, closes the child's input and gives it a moment to exit by itself.
static void shut_down(struct shell_child *child)
{
	gale_process *process = &child->process;
	int64_t deadline = gale_clock() + EXIT_GRACE;
	gale_buffer *unsent = &child->unsent;
	for (char ignored[4096]; gale_clock() < deadline;) {
		ssize_t sent = unsent->size ? write(process->input, unsent->data, unsent->size) : 0;
		if (sent > 0) {
			gale_buffer_drop(unsent, sent);
			deadline = gale_clock() + EXIT_GRACE;
		}
		if (!unsent->size && process->input >= 0) {
			close(process->input);
			process->input = -1;
		}
		struct pollfd pipes[] = { { process->output, POLLIN },
					  { process->input, POLLOUT } };
		relay_errors(process);
		poll(pipes, GALE_COUNT(pipes), CHECK_PERIOD / GALE_MILLISECOND);
		if (read(process->output, ignored, sizeof ignored) == 0)
			break;
	}
}

// A child closes its output just before it exits. Killing it in between would hide its status.
static void await_exit(const gale_process *process)
{
	int64_t deadline = gale_clock() + EXIT_GRACE;
	while (!gale_process_state(process) && gale_clock() < deadline)
		usleep(1000);
}

static char *describe_exit(const struct shell_child *child, const struct shell_health *health,
			   int status)
{
	if (child->fault[0] || health->kill_reason)
		return gale_strdup(child->fault[0] ? child->fault : health->kill_reason);
	return gale_process_describe(status);
}

// Runs one process. Returns how it ended, or NULL when stopping.
static char *run_once(struct shell_child *child, gale_io *io)
{
	gale_process *process = &child->process;
	child->script_hash = hash_script(child);
	int error = start_child(child);
	if (error) {
		end_child(child);
		return gale_sprintf("cannot be started: %s", strerror(error));
	}
	child->awaited_since = 0;
	child->reported_pid = 0;
	child->given_up = false;
	const int pipes[] = { process->input, process->output };
	for (size_t i = 0; i < GALE_COUNT(pipes); i++)
		epoll_ctl(child->epoll, EPOLL_CTL_ADD, pipes[i],
			  &(struct epoll_event){ EPOLLONESHOT, { .fd = pipes[i] } });
	epoll_ctl(child->epoll, EPOLL_CTL_ADD, process->errors,
		  &(struct epoll_event){ EPOLLIN | EPOLLET, { .fd = process->errors } });
	gale_note(child->task, "state", "running as process %d", (int)process->pid);
	gale_io_try_put(io, gale_strdup("started"));

	int64_t now = gale_clock();
	struct shell_health health = { .checked_at = now, .running_at = now };
	bool lost = watch(child, io, &health);
	if (!lost)
		shut_down(child);
	if (!lost || !child->fault[0])
		await_exit(process);
	int status = end_child(child);
	print_logs(io);
	return lost ? describe_exit(child, &health, status) : NULL;
}

static void supervise(gale_io *io, void *argument)
{
	struct shell_child *child = argument;
	epoll_ctl(child->epoll, EPOLL_CTL_ADD, gale_io_fd(io),
		  &(struct epoll_event){ EPOLLIN, { .fd = gale_io_fd(io) } });
	bool has_worked = false;
	for (unsigned failures = 0;;) {
		gale_io_arm(io);
		int64_t start = gale_clock();
		char *cause = run_once(child, io);
		if (!cause)
			return;
		has_worked |= child->reported_pid != 0;
		if (has_worked)
			gale_warn(child->task, "%s %s; restarting it", child->options->name, cause);
		else
			gale_abort(child->task, "%s %s", child->options->name, cause);
		free(cause);
		answer_reloads(child);
		gale_note(child->task, "state", "restarting");
		failures = gale_clock() - start > HEALTHY_AFTER ? 1 : failures + 1;
		int64_t pause = gale_backoff(failures, 20 * GALE_MILLISECOND, 2 * GALE_SECOND);
		if (!has_worked || gale_io_wait(io, -1, 0, pause) < 0)
			return;
		gale_count(child->restarts, 1);
	}
}

bool shell_child_start(struct shell_child *child, gale_task *task)
{
	child->task = task;
	child->options = gale_options(task);
	child->restarts = gale_counter_new(child->task, "restarts");
	child->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (child->epoll < 0)
		return gale_abort(child->task, "cannot watch a child: %s", strerror(errno));
	child->io = gale_io_start(child->task, RING_DEPTH, supervise, child);
	return child->io;
}

void shell_child_stop(struct shell_child *child)
{
	gale_io_stop(child->io, free);
	if (child->epoll >= 0)
		close(child->epoll);
	gale_buffer_free(&child->unsent);
}

void shell_child_give_up(struct shell_child *child, const char *fault)
{
	snprintf(child->fault, sizeof child->fault, "%s", fault);
	child->given_up = true;
	char *nothing = gale_strdup("");
	if (!gale_io_send(child->io, nothing)) // only to wake the thread
		free(nothing);
}

void shell_child_reload(struct shell_child *child)
{
	gale_reload_begin(child->task);
	child->reloads++;
}

void shell_child_wake_when_ready(struct shell_child *child, bool to_write)
{
	epoll_ctl(child->epoll, EPOLL_CTL_MOD, child->process.output,
		  &(struct epoll_event){ EPOLLIN | EPOLLONESHOT, { .fd = child->process.output } });
	if (to_write)
		epoll_ctl(child->epoll, EPOLL_CTL_MOD, child->process.input,
			  &(struct epoll_event){ EPOLLOUT | EPOLLONESHOT,
						 { .fd = child->process.input } });
}
