// SPDX-License-Identifier: BSD-3-Clause
// The thread that watches over a child.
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

#include <gale/duration.h>
#include <gale/net.h>

#include "child.h"
#include "process.h"

#define CHECK_PERIOD (100 * GALE_MILLISECOND)
#define STOPPED_LIMIT GALE_SECOND
#define EXIT_GRACE GALE_SECOND
#define HEALTHY_AFTER (2 * GALE_SECOND)

enum {
	RING_DEPTH = 64,
	BUSY_PATIENCE = 20, // times the timeout, for a child that is computing
	BUSY_SHARE = 50, // it is, if it has used this fraction of a CPU since the last check
};

// What the checks of one process remember.
struct vitals {
	int64_t checked_at, running_at, busy_at, cpu_ns;
	const char *verdict; // why it was killed
};

static void print_logs(gale_io *io)
{
	for (char *text; (text = gale_io_try_take(io));) {
		fputs(text, stderr);
		free(text);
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

static const char *examine(struct child *child, const struct process *process,
			   struct vitals *vitals)
{
	int64_t now = gale_clock(), cpu_ns = cpu_time(child->reported_pid ?: process->pid);
	// If this thread was held up too, as on a suspended machine, nothing is known of that time.
	if (cpu_ns - vitals->cpu_ns > CHECK_PERIOD / BUSY_SHARE ||
	    now - vitals->checked_at > GALE_SECOND)
		vitals->busy_at = now;
	vitals->cpu_ns = cpu_ns;
	vitals->checked_at = now;

	int state = process_state(process), unread = 0;
	if (state != CLD_STOPPED)
		vitals->running_at = now;
	if (state && state != CLD_STOPPED)
		process_kill(process); // what it started may still hold its output open
	if (now - vitals->running_at > STOPPED_LIMIT)
		return "was stopped by a signal";
	int64_t since = child->awaited_since;
	ioctl(process->output, FIONREAD, &unread);
	if (!since || unread)
		return NULL;
	if (now - MAX(since, vitals->busy_at) > child->timeout)
		return "neither answered nor computed within its timeout";
	return now - since > BUSY_PATIENCE * child->timeout ? "computes without end" : NULL;
}

// Until the task gives the process up (true), or is stopping.
static bool watch(struct child *child, gale_io *io, const struct process *process,
		  struct vitals *vitals)
{
	while (!child->given_up) {
		if (gale_io_stopping(io))
			return false;
		struct epoll_event events[3];
		int count = epoll_wait(child->poller, events, GALE_COUNT(events),
				       CHECK_PERIOD / GALE_MILLISECOND);
		for (int i = 0; i < count; i++) {
			if (events[i].data.fd != gale_io_fd(io)) {
				gale_wake(child->task);
				continue;
			}
			gale_io_arm(io);
			print_logs(io);
		}
		if (!vitals->verdict && gale_clock() - vitals->checked_at >= CHECK_PERIOD &&
		    (vitals->verdict = examine(child, process, vitals)))
			process_kill(process);
	}
	return true;
}

// Sends the last words, closes its input and gives it a moment to end by itself.
static void see_off(struct child *child, struct process *process)
{
	int64_t deadline = gale_clock() + EXIT_GRACE;
	gale_buffer *words = &child->farewell;
	for (char ignored[4096]; gale_clock() < deadline;) {
		ssize_t sent = words->size ? write(process->input, words->data, words->size) : 0;
		if (sent > 0) {
			gale_buffer_drop(words, sent);
			deadline = gale_clock() + EXIT_GRACE;
		}
		if (!words->size && process->input >= 0) {
			close(process->input);
			process->input = -1;
		}
		struct pollfd pipes[] = { { process->output, POLLIN },
					  { process->input, POLLOUT } };
		poll(pipes, GALE_COUNT(pipes), CHECK_PERIOD / GALE_MILLISECOND);
		if (read(process->output, ignored, sizeof ignored) == 0)
			break;
	}
}

// It closes its output just before it exits; wait for that, to learn its status.
static void await_exit(const struct process *process)
{
	int64_t deadline = gale_clock() + EXIT_GRACE;
	while (!process_state(process) && gale_clock() < deadline)
		usleep(1000);
}

static char *cause_of_death(const struct child *child, const struct vitals *vitals, int status)
{
	if (child->fault[0] || vitals->verdict)
		return gale_strdup(child->fault[0] ? child->fault : vitals->verdict);
	return WIFEXITED(status) ? gale_sprintf("exited with status %d", WEXITSTATUS(status))
				 : gale_sprintf("was ended by signal %d", WTERMSIG(status));
}

static void hand_over(struct child *child, gale_io *io, const struct process *process)
{
	child->input = process->input;
	child->output = process->output;
	child->pid_folder = process->pid_folder;
	child->awaited_since = 0;
	child->reported_pid = 0;
	child->given_up = false;
	for (int i = 0; i < 2; i++) {
		int fd = i ? process->input : process->output;
		epoll_ctl(child->poller, EPOLL_CTL_ADD, fd,
			  &(struct epoll_event){ EPOLLONESHOT, { .fd = fd } });
	}
	gale_note(child->task, "state", "running as process %d", (int)process->pid);
	gale_io_try_put(io, gale_strdup("started"));
}

// Returns how it ended, or NULL when stopping.
static char *run_once(struct child *child, gale_io *io)
{
	struct process process;
	int error = process_start(&process, child->command, child->folder);
	if (error) {
		process_end(&process);
		return gale_sprintf("cannot be started: %s", strerror(error));
	}
	int64_t now = gale_clock();
	struct vitals vitals = { .checked_at = now, .running_at = now };
	hand_over(child, io, &process);
	bool lost = watch(child, io, &process, &vitals);
	if (!lost)
		see_off(child, &process);
	if (!lost || !child->fault[0])
		await_exit(&process);
	int status = process_end(&process);
	print_logs(io);
	return lost ? cause_of_death(child, &vitals, status) : NULL;
}

static void supervise(gale_io *io, void *argument)
{
	struct child *child = argument;
	epoll_ctl(child->poller, EPOLL_CTL_ADD, gale_io_fd(io),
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
			gale_warn(child->task, "%s %s; restarting it", child->name, cause);
		else
			gale_abort(child->task, "%s %s", child->name, cause);
		free(cause);
		gale_note(child->task, "state", "restarting");
		failures = gale_clock() - start > HEALTHY_AFTER ? 1 : failures + 1;
		int64_t pause = gale_backoff(failures, 20 * GALE_MILLISECOND, 2 * GALE_SECOND);
		if (!has_worked || gale_io_wait(io, -1, 0, pause) < 0)
			return;
		gale_count(child->restarts, 1);
	}
}

bool shell_child_start(struct child *child)
{
	child->restarts = gale_counter_new(child->task, "restarts");
	child->poller = epoll_create1(EPOLL_CLOEXEC);
	if (child->poller < 0)
		return gale_abort(child->task, "cannot watch a child: %s", strerror(errno));
	child->io = gale_io_start(child->task, RING_DEPTH, supervise, child);
	return child->io;
}

void shell_child_stop(struct child *child)
{
	gale_io_stop(child->io, free);
	if (child->poller >= 0)
		close(child->poller);
	gale_buffer_free(&child->farewell);
}

bool shell_child_is_new(struct child *child)
{
	void *notice = gale_io_receive(child->io);
	free(notice);
	return notice;
}

void shell_child_give_up(struct child *child, const char *fault)
{
	snprintf(child->fault, sizeof child->fault, "%s", fault);
	child->given_up = true;
	char *nothing = gale_strdup("");
	if (!shell_child_print(child, nothing)) // only to wake the thread
		free(nothing);
}

void shell_child_wake_when_ready(struct child *child, bool to_write)
{
	epoll_ctl(child->poller, EPOLL_CTL_MOD, child->output,
		  &(struct epoll_event){ EPOLLIN | EPOLLONESHOT, { .fd = child->output } });
	if (to_write)
		epoll_ctl(child->poller, EPOLL_CTL_MOD, child->input,
			  &(struct epoll_event){ EPOLLOUT | EPOLLONESHOT, { .fd = child->input } });
}

bool shell_child_print(struct child *child, char *text)
{
	return gale_io_send(child->io, text);
}
