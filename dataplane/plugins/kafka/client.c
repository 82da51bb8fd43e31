// SPDX-License-Identifier: BSD-3-Clause
// Turns options into librdkafka's configuration, and its errors into warnings.
#include "client.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <syslog.h>

#include <gale/net.h>
#include <gale/value.h>

enum { DEFAULT_PORT = 9092, TOPIC_MAX = 249, ERROR_SIZE = 512 };

// Returns a property's value for the caller to free. It is empty if the property is unset.
static char *value_of(const rd_kafka_conf_t *conf, const char *name)
{
	size_t size = 0;
	rd_kafka_conf_get(conf, name, NULL, &size);
	char *value = gale_alloc(size + 1, 1);
	if (size)
		rd_kafka_conf_get(conf, name, value, &size);
	return value;
}

// Returns the first fixed property that differs. Comparing values sees through aliases.
static const struct kafka_property *find_change(const rd_kafka_conf_t *before,
						const rd_kafka_conf_t *after,
						const struct kafka_property *properties)
{
	for (; properties->name; properties++) {
		if (!properties->fixed)
			continue;
		GALE_AUTO_FREE char *old = value_of(before, properties->name);
		GALE_AUTO_FREE char *new = value_of(after, properties->name);
		if (strcmp(old, new) != 0)
			return properties;
	}
	return NULL;
}

// A default that this version of librdkafka does not know is for a feature that it lacks.
static bool set_own(rd_kafka_conf_t *conf, const struct kafka_property *properties, char *error)
{
	for (; properties->name; properties++)
		if (properties->value &&
		    rd_kafka_conf_set(conf, properties->name, properties->value, error,
				      ERROR_SIZE) != RD_KAFKA_CONF_OK &&
		    properties->fixed)
			return false;
	return true;
}

// librdkafka's messages quote only the values of numbers and choices, which are no secrets.
static bool set_given(rd_kafka_conf_t *conf, const char *name, const char *value,
		      const struct kafka_property *common, const struct kafka_property *own,
		      char *error)
{
	// Setting this one would load and run the libraries, even in `gale check`.
	if (strcmp(name, "plugin.library.paths") == 0) {
		snprintf(error, ERROR_SIZE, "%s is not supported", name);
		return false;
	}
	rd_kafka_conf_t *before = rd_kafka_conf_dup(conf);
	const bool valid =
		rd_kafka_conf_set(conf, name, value, error, ERROR_SIZE) == RD_KAFKA_CONF_OK;
	const struct kafka_property *changed =
		find_change(before, conf, common) ?: find_change(before, conf, own);
	if (changed)
		snprintf(error, ERROR_SIZE, "%s cannot be changed: %s", name, changed->fixed);
	rd_kafka_conf_destroy(before);
	return valid && !changed;
}

// Returns NULL, with the cause in `error`, if a property is wrong.
static rd_kafka_conf_t *configure(const struct kafka_options *options,
				  const struct kafka_property *own, char *error)
{
	static const char *const protocols[2][2] = { { "plaintext", "ssl" },
						     { "sasl_plaintext", "sasl_ssl" } };
	static const char *const mechanisms[] = { "SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN" };
	const bool sasl = options->user;
	const struct kafka_property common[] = {
		{ "bootstrap.servers", options->servers, "use the option brokers" },
		{ "security.protocol", protocols[sasl][options->tls],
		  sasl || options->tls ? "it follows from the options tls and user" : NULL },
		{ "sasl.mechanisms", sasl ? mechanisms[options->sasl] : NULL },
		{ "sasl.username", options->user },
		{ "sasl.password", options->password },
		{ "ssl.ca.location", options->ca_file },
		{ "ssl.certificate.location", options->cert_file },
		{ "ssl.key.location", options->key_file ?: options->cert_file },
		{ "ssl.endpoint.identification.algorithm", "https" },
		{ "client.id", "gale" },
		{ "socket.keepalive.enable", "true" },
		{ "socket.nagle.disable", "true" },
		{ "reconnect.backoff.max.ms", "5000" },
		{ "internal.termination.signal", NULL, "signals belong to Gale" },
		{ "enabled_events", NULL, "errors and deliveries would go unseen" },
		{ "test.mock.num.brokers", NULL, "the brokers would not be used" },
		{ 0 },
	};
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	bool good = set_own(conf, common, error) && set_own(conf, own, error);
	for (size_t i = 0; good && i < options->properties.count; i++)
		good = set_given(conf, options->properties.keys[i], options->properties.items[i],
				 common, own, error);
	if (good)
		return conf;
	rd_kafka_conf_destroy(conf);
	return NULL;
}

// An item may itself be a list with commas, as other clients write it.
static bool declare_brokers(gale_node *node, struct kafka_options *options)
{
	GALE_AUTO_BUFFER gale_buffer servers = { 0 };
	for (size_t i = 0; i < options->brokers.count; i++) {
		GALE_AUTO_FREE char *item = gale_strdup(options->brokers.items[i]);
		for (char *rest = item, *broker; (broker = strtok_r(rest, ", ", &rest));) {
			gale_address address;
			const char *why = gale_parse_address(broker, DEFAULT_PORT, &address);
			if (why)
				return gale_refuse(node, "brokers", "bad address of a broker: %s",
						   why);
			gale_buffer_printf(&servers, "%s%s", servers.size ? "," : "", address.text);
		}
	}
	options->servers = gale_node_sprintf(node, "%s", gale_buffer_string(&servers));
	return servers.size || gale_refuse(node, "brokers", "name at least one broker");
}

bool kafka_declare(gale_node *node, struct kafka_options *options,
		   const struct kafka_property *properties)
{
	if (!gale_option_given(node, "tls"))
		options->tls = options->user;
	if (!options->user != !options->password)
		return gale_refuse(node, options->user ? "user" : "password",
				   "give both user and password");
	if (!options->user && gale_option_given(node, "sasl"))
		return gale_refuse(node, "sasl", "it needs a user and a password");
	if (options->key_file && !options->cert_file)
		return gale_refuse(node, "key_file", "a key needs its cert_file");
	if (!options->tls && (options->cert_file || options->ca_file))
		return gale_refuse(node, "tls", "certificates are used only with tls: true");
	if (!declare_brokers(node, options))
		return false;
	char error[ERROR_SIZE];
	rd_kafka_conf_t *conf = configure(options, properties, error);
	if (!conf)
		return gale_refuse(node, "properties", "%s", error);
	rd_kafka_conf_destroy(conf);
	return true;
}

bool kafka_declare_topic(gale_node *node, const char *option, const char *topic)
{
	const size_t size =
		strspn(topic, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
	return (size && size <= TOPIC_MAX && !topic[size]) ||
	       gale_refuse(node, option,
			   "a topic's name has 1 to %d letters, digits, dots, hyphens and "
			   "underscores, unlike \"%s\"",
			   TOPIC_MAX, topic);
}

static const char *servers_of(const struct kafka_client *client)
{
	return ((const struct kafka_options *)gale_options(client->task))->servers;
}

void kafka_init(struct kafka_client *client, gale_task *task)
{
	*client = (struct kafka_client){ .task = task,
					 .errors = gale_counter_new(task, "kafka_errors") };
	gale_note(task, "state", "connecting to %s", servers_of(client));
}

static bool is_hopeless(const struct kafka_client *client, rd_kafka_resp_err_t error)
{
	switch (error) {
	case RD_KAFKA_RESP_ERR__SSL:
	case RD_KAFKA_RESP_ERR__AUTHENTICATION:
		return !client->has_connected;
	case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
	case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
	case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
	case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
	case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
	case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
		return !client->has_worked;
	default:
		return false;
	}
}

bool kafka_failed(struct kafka_client *client, rd_kafka_resp_err_t error, const char *format, ...)
{
	char cause[2 * ERROR_SIZE];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(cause, sizeof cause, format, arguments);
	va_end(arguments);
	// It may quote a broker.
	GALE_AUTO_BUFFER gale_buffer shown = { 0 };
	gale_format_printable(&shown, cause, strlen(cause));
	gale_count(client->errors, 1);
	client->troubled = true;
	if (is_hopeless(client, error))
		return gale_abort(client->task, "Kafka: %s", gale_buffer_string(&shown));
	gale_warn(client->task, "Kafka: %s", gale_buffer_string(&shown));
	gale_note(client->task, "state", "trying %s again", servers_of(client));
	return false;
}

void kafka_connected(struct kafka_client *client)
{
	if (client->troubled || !client->has_connected)
		gale_note(client->task, "state", "connected to %s", servers_of(client));
	client->has_connected = true;
	client->troubled = false;
}

void kafka_succeeded(struct kafka_client *client)
{
	kafka_connected(client);
	client->has_worked = true;
}

// Each broker's own error comes too, and says more than that all are down.
static void on_error(rd_kafka_t *handle, int error, const char *reason, void *client)
{
	(void)handle;
	if (error != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
		kafka_failed(client, error, "%s", reason);
}

// This runs on librdkafka's threads. What it logs as FAIL also comes to on_error.
static void on_log(const rd_kafka_t *handle, int level, const char *facility, const char *text)
{
	const struct kafka_client *client = rd_kafka_opaque(handle);
	if (level == LOG_DEBUG)
		rd_kafka_log_print(handle, level, facility, text);
	else if (level <= LOG_WARNING && strcmp(facility, "FAIL") != 0)
		gale_warn(client->task, "librdkafka: %s", text);
}

bool kafka_open(struct kafka_client *client, const struct kafka_property *properties,
		kafka_delivery_callback *delivered)
{
	char error[ERROR_SIZE];
	rd_kafka_conf_t *conf = configure(gale_options(client->task), properties, error);
	if (!conf)
		return gale_abort(client->task, "Kafka: %s", error);
	rd_kafka_conf_set_opaque(conf, client);
	rd_kafka_conf_set_error_cb(conf, on_error);
	rd_kafka_conf_set_log_cb(conf, on_log);
	if (delivered)
		rd_kafka_conf_set_dr_msg_cb(conf, delivered);
	client->handle = rd_kafka_new(delivered ? RD_KAFKA_PRODUCER : RD_KAFKA_CONSUMER, conf,
				      error, sizeof error);
	if (client->handle)
		return true;
	rd_kafka_conf_destroy(conf);
	return gale_abort(client->task, "Kafka: %s", error);
}

void kafka_close(struct kafka_client *client)
{
	if (client->handle)
		rd_kafka_destroy_flags(client->handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
	client->handle = NULL;
}

int64_t kafka_duration(const struct kafka_client *client, const char *property)
{
	GALE_AUTO_FREE char *value = value_of(rd_kafka_conf(client->handle), property);
	return strtoll(value, NULL, 10) * GALE_MILLISECOND;
}
