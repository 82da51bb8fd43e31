// SPDX-License-Identifier: BSD-3-Clause
// Sets the terminal up with ncurses, draws sheets on it, and restores it.
#include "apps/cli/screen.h"

#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <termios.h>
#include <unistd.h>

#include <gale/task.h>

#include "control/run/terminal.h"
#include "dataplane/base/log.h"

enum { WIDEST_LINE = 512, ESCAPE_WAIT_MS = 50, HELD_BYTES = 64 << 10 };

#define MESSAGE_SHOWN (5 * GALE_SECOND)

static SCREEN *screen;
static int keyboard_fd;
static atomic_bool stopped;

// What a signal handler needs to restore the terminal, since it cannot call ncurses.
static struct termios shell_modes;
static gale_buffer leaving;

// While messages are held back, standard error is a pipe.
static int real_stderr = -1, held_fd = -1;
static gale_buffer held, last_message;
static int64_t held_at; // the gale_clock of the latest

static void hold_messages(void)
{
	int ends[2];
	if (!isatty(STDERR_FILENO) || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return;
	log_flush();
	real_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	dup2(ends[1], STDERR_FILENO);
	close(ends[1]);
	held_fd = ends[0];
}

// Only the latest messages are kept.
static void read_messages(void)
{
	ssize_t size;
	while (held_fd >= 0 &&
	       (size = read(held_fd, gale_buffer_room(&held, PIPE_BUF), PIPE_BUF)) > 0) {
		held.size += size;
		held_at = gale_clock();
		if (held.size > HELD_BYTES)
			gale_buffer_drop(&held, held.size - HELD_BYTES / 2);
	}
}

const char *screen_message(void)
{
	read_messages();
	if (gale_clock() - held_at > MESSAGE_SHOWN)
		return "";
	const char *text = gale_buffer_string(&held), *end = memrchr(text, '\n', held.size);
	const char *before = end ? memrchr(text, '\n', end - text) : NULL;
	const char *start = before ? before + 1 : text;
	last_message.size = 0;
	gale_buffer_add(&last_message, start, end ? (size_t)(end - start) : 0);
	return gale_buffer_string(&last_message);
}

static void release_messages(void)
{
	if (held_fd < 0)
		return;
	dup2(real_stderr, STDERR_FILENO);
	read_messages();
	log_write(held.data, held.size);
	close(held_fd);
	close(real_stderr);
	held_fd = real_stderr = -1;
}

static void rescue(void)
{
	if (write(STDOUT_FILENO, leaving.data, leaving.size) >= 0)
		tcsetattr(STDOUT_FILENO, TCSANOW, &shell_modes);
	if (real_stderr >= 0)
		dup2(real_stderr, STDERR_FILENO);
}

static void on_quit(int number)
{
	terminal_rescue();
	raise(number);
}

static void prepare_rescue(void)
{
	static const char *const capabilities[] = { "sgr0", "cnorm", "rmkx", "rmcup" };
	for (size_t i = 0; i < GALE_COUNT(capabilities); i++)
		gale_buffer_add_string(&leaving, tigetstr(capabilities[i]) ?: "");
	terminal_set_rescue(rescue);
	sigaction(SIGQUIT, &(struct sigaction){ .sa_handler = on_quit, .sa_flags = SA_RESETHAND },
		  NULL);
}

bool screen_has_unicode(void)
{
	const locale_t locale = newlocale(LC_CTYPE_MASK, "", NULL);
	const bool unicode = locale && strcmp(nl_langinfo_l(CODESET, locale), "UTF-8") == 0;
	if (locale)
		freelocale(locale);
	return unicode;
}

bool screen_open(FILE *keyboard)
{
	setlocale(LC_CTYPE, "");
	tcgetattr(STDOUT_FILENO, &shell_modes);
	screen = newterm(NULL, stdout, keyboard);
	if (screen && !tigetstr("cup")) { // a dumb terminal cannot move its cursor
		endwin();
		delscreen(screen);
		screen = NULL;
	}
	if (screen == NULL)
		return false;
	keyboard_fd = fileno(keyboard);
	prepare_rescue();
	hold_messages();
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	set_escdelay(ESCAPE_WAIT_MS);
	start_color();
	use_default_colors();
	init_pair(GOOD, COLOR_GREEN, -1);
	init_pair(WARNING, COLOR_YELLOW, -1);
	init_pair(ALARM, COLOR_RED, -1);
	return true;
}

void screen_close(void)
{
	endwin();
	terminal_set_rescue(NULL);
	delscreen(screen);
	release_messages();
	gale_buffer_free(&held);
	gale_buffer_free(&last_message);
	gale_buffer_free(&leaving);
}

static void on_stop(int number)
{
	(void)number;
	stopped = true;
}

void screen_catch_stops(void)
{
	static const int stops[] = { SIGINT, SIGTERM, SIGHUP };
	for (size_t i = 0; i < GALE_COUNT(stops); i++)
		sigaction(stops[i], &(struct sigaction){ .sa_handler = on_stop }, NULL);
}

// After a hang-up isatty fails, and getch would return at once for ever.
bool screen_is_ending(void)
{
	return stopped || !isatty(keyboard_fd);
}

int screen_key(int wait_ms)
{
	read_messages();
	timeout(wait_ms);
	return getch();
}

static attr_t attribute_of(enum sheet_style style)
{
	static const attr_t attributes[STYLES] = {
		[HEADING] = A_REVERSE, [STRONG] = A_BOLD, [QUIET] = A_DIM,
		[WARNING] = A_BOLD,    [ALARM] = A_BOLD,
	};
	return attributes[style] | (style >= GOOD ? COLOR_PAIR(style) : 0);
}

// Draws on the screen's lines from `first` to `last`. A pad cuts long lines, where a window would
// wrap them.
static void draw_part(struct sheet *sheet, struct screen_corner *corner, int first, int last)
{
	const char *text = gale_buffer_string(&sheet->text);
	const int height = last - first + 1;
	int count = 0;
	for (const char *byte = text; *byte; byte++)
		count += *byte == '\n';
	WINDOW *pad = newpad(MAX(count + 1, height), MAX(WIDEST_LINE, COLS + 1));
	while (*text) {
		if ((unsigned char)*text < STYLES)
			wattrset(pad, attribute_of(*text++));
		int size = 0;
		while ((unsigned char)text[size] >= STYLES)
			size++;
		waddnstr(pad, text, size);
		text += size;
	}
	corner->row = MAX(0, MIN(corner->row, count - height));
	corner->column = MAX(0, MIN(corner->column, WIDEST_LINE - COLS));
	pnoutrefresh(pad, corner->row, corner->column, first, 0, last, COLS - 1);
	delwin(pad);
}

void screen_draw(struct sheet *sheet, struct screen_corner *corner, struct sheet *footer)
{
	wnoutrefresh(stdscr); // or getch would draw it over the sheets
	draw_part(sheet, corner, 0, LINES - 2);
	draw_part(footer, &(struct screen_corner){ 0 }, LINES - 1, LINES - 1);
	doupdate();
}
