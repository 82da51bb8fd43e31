// SPDX-License-Identifier: BSD-3-Clause
// Both ends of a channel must hold the key.
#include <signal.h>
#include <stdatomic.h>

#include <criterion/criterion.h>

#include "control/cluster/listener.h"

static const struct cluster_key ours = { .connections = { 1 } }, theirs = { .connections = { 2 } };
static atomic_int served;

static json_t *echo(struct listener_request *request, void *argument)
{
	(void)argument;
	served++;
	gale_buffer_add(&request->reply_blob, request->blob.data, request->blob.size);
	return json_deep_copy(request->message);
}

Test(channel, only_the_same_key_is_served)
{
	signal(SIGPIPE, SIG_IGN); // as gale-cluster does
	char *error = NULL;
	struct listener *listener = listener_open(&ours, &(gale_address){ "127.0.0.1" }, &error);
	cr_assert_not_null(listener, "%s", error);
	listener_start(listener, echo, NULL);
	json_t *request = json_pack("{ss}", "verb", "echo");

	json_t *refusal = channel_ask(&theirs, listener->address, request, NULL, NULL);
	cr_expect(strstr(text_at(refusal, "error"), "handshake failed"));
	cr_expect_eq(served, 0);

	gale_buffer blob = { 0 };
	for (int i = 0; i < 500000; i++)
		gale_buffer_printf(&blob, "%08d", i);
	json_t *reply = channel_ask(&ours, listener->address, request, &blob, &blob);
	cr_expect(json_equal(reply, request), "%s", text_at(reply, "error"));
	cr_assert_eq(blob.size, 4000000);
	cr_expect_str_eq(gale_buffer_string(&blob) + blob.size - 8, "00499999");

	gale_buffer_free(&blob);
	json_decref(json_pack("[ooo]", request, refusal, reply));
	listener_close(listener);
}
