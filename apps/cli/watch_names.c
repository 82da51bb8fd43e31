// SPDX-License-Identifier: BSD-3-Clause
// A cache of reverse look-ups. getnameinfo cannot be cancelled, so the cache and its threads last
// as long as the process.
#include "apps/cli/watch_names.h"

#include <netdb.h>
#include <netinet/in.h>

#include "dataplane/base/thread.h"

enum { CACHED = 1024, THREADS = 4 };

struct watch_name {
	gale_ip ip;
	enum { NAME_FREE, NAME_WANTED, NAME_ASKED, NAME_ANSWERED } state;
	uint64_t used_at;
	char text[WATCH_NAME_MAX]; // empty if it has none
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wanted = PTHREAD_COND_INITIALIZER;
static struct watch_name cache[CACHED];
static uint64_t uses;

static void look_up(gale_ip ip, char name[WATCH_NAME_MAX])
{
	struct sockaddr_in four = { .sin_family = AF_INET };
	struct sockaddr_in6 six = { .sin6_family = AF_INET6 };
	memcpy(&four.sin_addr, ip.bytes + GALE_IP4_OFFSET, sizeof(four.sin_addr));
	memcpy(&six.sin6_addr, ip.bytes, sizeof(six.sin6_addr));
	const bool is4 = gale_ip_is4(&ip);
	if (getnameinfo(is4 ? (struct sockaddr *)&four : (struct sockaddr *)&six,
			is4 ? sizeof(four) : sizeof(six), name, WATCH_NAME_MAX, NULL, 0,
			NI_NAMEREQD))
		name[0] = '\0';
	for (char *at = name; *at; at++)
		*at = *at > ' ' && *at <= '~' ? *at : '?';
}

// The latest wish comes first, since older ones may have left the screen.
static struct watch_name *next_wanted(void)
{
	struct watch_name *next = NULL;
	for (struct watch_name *entry = cache; entry < cache + CACHED; entry++)
		if (entry->state == NAME_WANTED && (!next || entry->used_at > next->used_at))
			next = entry;
	return next;
}

static void *resolve(void *unused)
{
	pthread_mutex_lock(&lock);
	for (;;) {
		struct watch_name *entry;
		while (!(entry = next_wanted()))
			pthread_cond_wait(&wanted, &lock);
		entry->state = NAME_ASKED; // which keeps it from being replaced or read
		pthread_mutex_unlock(&lock);
		look_up(entry->ip, entry->text);
		pthread_mutex_lock(&lock);
		entry->state = NAME_ANSWERED;
	}
	return unused;
}

// A new address replaces the one that was used longest ago.
static struct watch_name *entry_of(const gale_ip *ip)
{
	struct watch_name *oldest = NULL;
	for (struct watch_name *entry = cache; entry < cache + CACHED; entry++) {
		if (entry->state != NAME_FREE && memcmp(&entry->ip, ip, sizeof(*ip)) == 0)
			return entry;
		if (entry->state != NAME_ASKED && (!oldest || entry->used_at < oldest->used_at))
			oldest = entry;
	}
	*oldest = (struct watch_name){ *ip, NAME_WANTED };
	pthread_cond_signal(&wanted);
	return oldest;
}

bool watch_name_of(const gale_ip *ip, char name[WATCH_NAME_MAX])
{
	pthread_mutex_lock(&lock);
	pthread_t thread;
	for (size_t i = 0; uses == 0 && i < THREADS; i++)
		if (thread_start(&thread, "gale-names", NULL, resolve, NULL) == 0)
			pthread_detach(thread);
	struct watch_name *entry = entry_of(ip);
	entry->used_at = ++uses;
	const bool known = entry->state == NAME_ANSWERED && entry->text[0];
	if (known)
		memcpy(name, entry->text, WATCH_NAME_MAX);
	pthread_mutex_unlock(&lock);
	return known;
}
