// SPDX-License-Identifier: BSD-3-Clause
// The whole terminal, for `gale top` and `gale watch`. One thread draws on it, and that thread must
// be the one that takes SIGTSTP and SIGWINCH, which ncurses handles.
#pragma once

#include <curses.h>

#include "apps/cli/sheet.h"

enum { SCREEN_ESCAPE = 27 };

// The line and column of a sheet that stand in the top left corner.
struct screen_corner {
	int row, column;
};

// Takes over the terminal on standard output, with keys from `keyboard`. Returns false if ncurses
// does not know its type. Until screen_close, messages for that terminal are held back. The
// terminal is also restored if the process crashes or gives up.
bool screen_open(FILE *keyboard);
void screen_close(void);

// Makes SIGINT, SIGTERM and SIGHUP end the view, in a process that has no other use for them.
void screen_catch_stops(void);
bool screen_is_ending(void); // one of those came, or the terminal has gone

int screen_key(int wait_ms); // as getch
const char *screen_message(void); // the last line that was held back, for a few seconds; or ""
bool screen_has_unicode(void); // it may be called without a screen

// Draws the sheet, and a sheet of one line at the bottom. It keeps the corner within the sheet.
void screen_draw(struct sheet *sheet, struct screen_corner *corner, struct sheet *footer);
