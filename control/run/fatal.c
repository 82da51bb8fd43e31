// SPDX-License-Identifier: BSD-3-Clause
// The handler avoids the heap and stdio, since the crash may have left them damaged or locked.
#include "control/run/fatal.h"

#include <execinfo.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "control/run/terminal.h"
#include "dataplane/base/log.h"
#include "dataplane/base/thread.h"
#include "dataplane/runtime/crash.h"

// The report is abandoned after REPORT_SECONDS, since standard error may block.
enum { FRAMES_MAX = 48, REPORT_SECONDS = 6, DIGITS_MAX = 12 };

static const int fatal[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT };
static bool caught[GALE_COUNT(fatal)];
static unsigned installed;
static struct signal_stack main_stack;
static _Atomic(struct engine *) watched;
static _Atomic pid_t crashed_thread;
static atomic_int crash_signal;

static const char *decimal(char digits[DIGITS_MAX], unsigned number)
{
	char *at = digits + DIGITS_MAX - 1;
	*at = '\0';
	do
		*--at = (char)('0' + number % 10);
	while (number /= 10);
	return at;
}

static bool sent_from_outside(const siginfo_t *info)
{
	return info->si_code <= 0 && info->si_pid != getpid();
}

static void print_report(const siginfo_t *info, const gale_task *task)
{
	char digits[DIGITS_MAX], thread[16] = "";
	prctl(PR_GET_NAME, thread);
	const char *who[] = { "thread ", thread, "", " crashed" };
	if (sent_from_outside(info)) {
		who[0] = "process ";
		who[1] = decimal(digits, info->si_pid);
		who[3] = " ended the run";
	} else if (task) {
		who[0] = task->component->name;
		who[1] = ":";
		who[2] = decimal(digits, task->index);
	}
	const char *parts[] = { "gale: ",
				who[0],
				who[1],
				who[2],
				who[3],
				" with SIG",
				sigabbrev_np(info->si_signo),
				" (",
				sigdescr_np(info->si_signo),
				"). Backtrace:\n" };
	struct iovec line[GALE_COUNT(parts)];
	for (size_t i = 0; i < GALE_COUNT(parts); i++)
		line[i] = (struct iovec){ (char *)parts[i], strlen(parts[i]) };
	void *frames[FRAMES_MAX];
	if (writev(STDERR_FILENO, line, GALE_COUNT(line)) > 0)
		backtrace_symbols_fd(frames, backtrace(frames, FRAMES_MAX), STDERR_FILENO);
}

static void unblock(int number)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, number);
	pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

static void abandon_report(int number)
{
	(void)number;
	signal(crash_signal, SIG_DFL);
	unblock(crash_signal);
	raise(crash_signal);
}

static void on_fatal_signal(int number, siginfo_t *info, void *context)
{
	(void)context;
	pid_t first = 0;
	if (!atomic_compare_exchange_strong(&crashed_thread, &first, gettid())) {
		while (first != gettid())
			pause();
		abandon_report(number);
	}
	crash_signal = number;
	signal(SIGALRM, abandon_report);
	unblock(SIGALRM);
	alarm(REPORT_SECONDS);

	if (!sent_from_outside(info))
		crash_record(watched);
	terminal_rescue();
	log_flush(); // such as the message of a failed assert
	print_report(info, crash_task(watched));

	// The signal is delivered again as this returns, so the core shows the fault itself.
	signal(number, SIG_DFL);
	syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), number, info);
}

void fatal_signals_catch(void)
{
	if (installed++)
		return;
	// The first backtrace loads a library, which a handler must not do.
	backtrace(&(void *){ NULL }, 1);
	signal_stack_begin(&main_stack);
	struct sigaction action = { .sa_sigaction = on_fatal_signal,
				    .sa_flags = SA_SIGINFO | SA_ONSTACK };
	sigfillset(&action.sa_mask);
	for (size_t i = 0; i < GALE_COUNT(fatal); i++) {
		struct sigaction previous;
		sigaction(fatal[i], NULL, &previous);
		caught[i] = previous.sa_handler == SIG_DFL;
		if (caught[i])
			sigaction(fatal[i], &action, NULL);
	}
}

void fatal_signals_release(void)
{
	if (--installed)
		return;
	for (size_t i = 0; i < GALE_COUNT(fatal); i++)
		if (caught[i])
			signal(fatal[i], SIG_DFL);
	signal_stack_end(&main_stack);
}

void fatal_signals_watch(struct engine *engine)
{
	if (installed)
		watched = engine;
}
