// SPDX-License-Identifier: BSD-3-Clause
// Starts a child that cannot outlive Gale, and neither can anything that it starts. The child runs
// in the process group of a keeper: a shell that waits on a pipe from Gale, and then kills the
// group. PR_SET_PDEATHSIG would spare grandchildren, and needs fork, which stalls every lcore.
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <gale/memory.h>
#include <gale/process.h>

enum { PIPE_SIZE = 256 << 10 };

// The kernel sends HUP and CONT to a stopped group whose parent has died.
#define KEEPER                                                                                     \
	"trap '' HUP INT TERM; read -r line; [ -z \"$1\" ] || rm -rf -- \"$1\"; kill -s KILL 0"
// Gale never writes to this one. The shell passes the command on as it is, without reading it.
#define STANDBY "trap '' HUP INT TERM; read -r line; trap - HUP INT TERM; exec \"$@\""

// With `group` 0 the process leads a new group. A terminal's Ctrl-C does not reach that group, so
// the child is still there while Gale drains.
static int spawn(pid_t *pid, char *const *command, const char *folder, pid_t group, int input,
		 int output, int errors)
{
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
	posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	if (folder)
		posix_spawn_file_actions_addchdir_np(&actions, folder);

	sigset_t blocked, all;
	sigemptyset(&blocked);
	if (errors == STDERR_FILENO)
		sigaddset(&blocked, SIGTTOU); // or writing to the terminal could stop it
	sigfillset(&all);
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);
	posix_spawnattr_setpgroup(&attributes, group);
	posix_spawnattr_setsigmask(&attributes, &blocked);
	posix_spawnattr_setsigdefault(&attributes, &all);

	int error = posix_spawnp(pid, command[0], &actions, &attributes, command, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return error;
}

// Starts a shell that waits on `keeper_pipe`.
static int start_waiting(gale_process *process, pid_t *pid, char *const *command)
{
	*process = (gale_process){ .input = -1, .output = -1, .errors = -1, .keeper_pipe = -1 };
	// If Gale's own parent left SIGCHLD ignored, the kernel would discard every exit status.
	struct sigaction action;
	if (sigaction(SIGCHLD, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
		signal(SIGCHLD, SIG_DFL);
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return errno;
	process->keeper_pipe = ends[1];
	int error = spawn(pid, command, NULL, 0, ends[0], STDERR_FILENO, STDERR_FILENO);
	close(ends[0]);
	return error;
}

// Returns the child's end, or -1.
static int make_pipe(int *ours, bool we_write)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	*ours = ends[we_write];
	fcntl(*ours, F_SETFL, O_NONBLOCK);
	fcntl(*ours, F_SETPIPE_SZ, PIPE_SIZE);
	return ends[!we_write];
}

static void close_if_open(int fd)
{
	if (fd >= 0)
		close(fd);
}

// posix_spawn cannot set a child's CPUs, so the calling thread takes those of the main thread,
// which Gale does not pin, for the moment. Returns its own.
static cpu_set_t widen_cpus(void)
{
	cpu_set_t own, all;
	sched_getaffinity(0, sizeof own, &own);
	sched_getaffinity(getpid(), sizeof all, &all);
	CPU_OR(&all, &all, &own);
	sched_setaffinity(0, sizeof all, &all);
	return own;
}

int gale_process_start(gale_process *process, gale_process_settings settings)
{
	char *keeper[] = { "/bin/sh", "-c", KEEPER, "gale-keeper", (char *)settings.scratch, NULL };
	int error = start_waiting(process, &process->keeper, keeper);
	if (error)
		return error;
	int input = make_pipe(&process->input, true), output = make_pipe(&process->output, false);
	int errors = make_pipe(&process->errors, false);
	error = input < 0 || output < 0 || errors < 0 ? errno : 0;
	const cpu_set_t own = settings.any_cpu ? widen_cpus() : (cpu_set_t){ 0 };
	error = error
			?: spawn(&process->pid, settings.command, settings.folder, process->keeper,
				 input, output, errors);
	if (settings.any_cpu)
		sched_setaffinity(0, sizeof own, &own);
	close_if_open(input);
	close_if_open(output);
	close_if_open(errors);
	return error;
}

int gale_process_standby(gale_process *process, char *const *command)
{
	static char *const shell[] = { "/bin/sh", "-c", STANDBY, "gale-standby" };
	size_t count = 0;
	while (command[count])
		count++;
	GALE_AUTO_FREE char **words = gale_alloc(GALE_COUNT(shell) + count + 1, sizeof *words);
	memcpy(mempcpy(words, shell, sizeof shell), command, count * sizeof *words);
	return start_waiting(process, &process->pid, words);
}

int gale_process_state(const gale_process *process)
{
	siginfo_t info = { 0 };
	waitid(P_PID, process->pid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT);
	return info.si_pid ? info.si_code : 0;
}

// Neither process has been reaped, so both ids are still theirs. The child is killed by its own id,
// since it may have left the group. The keeper is told to remove the folder and kill the group, and
// the group is killed here too in case the keeper was stopped or killed first.
void gale_process_kill(const gale_process *process)
{
	if (process->pid)
		kill(process->pid, SIGKILL);
	if (!process->keeper)
		return;
	kill(process->keeper, SIGCONT);
	if (write(process->keeper_pipe, "\n", 1) == 1)
		waitid(P_PID, process->keeper, &(siginfo_t){ 0 }, WEXITED | WSTOPPED | WNOWAIT);
	killpg(process->keeper, SIGKILL);
}

int gale_process_end(gale_process *process)
{
	int status = 0;
	gale_process_kill(process);
	if (process->pid)
		waitpid(process->pid, &status, 0);
	if (process->keeper)
		waitpid(process->keeper, NULL, 0);
	close_if_open(process->errors);
	close_if_open(process->input);
	close_if_open(process->output);
	close_if_open(process->keeper_pipe);
	return status;
}

char *gale_process_describe(int status)
{
	return WIFEXITED(status) ? gale_sprintf("exited with status %d", WEXITSTATUS(status))
				 : gale_sprintf("was ended by signal %d", WTERMSIG(status));
}
