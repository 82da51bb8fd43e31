// SPDX-License-Identifier: BSD-3-Clause
// What the Kafka spout and sink share: their options, and a librdkafka client that is set up from
// them and reports its errors. A client belongs to one I/O thread, whose CPUs its threads inherit.
#pragma once

#include <librdkafka/rdkafka.h>

#include <gale/gale.h>

// The options of both components begin with this.
struct kafka_options {
	gale_list brokers, properties;
	const char *user, *password, *ca_file, *cert_file, *key_file;
	int64_t patience;
	int sasl;
	bool tls;
	const char *servers; // the brokers, with commas between
};

#define KAFKA_SASL_MECHANISMS GALE_CHOICES("scram-sha-512", "scram-sha-256", "plain")

// clang-format off
#define KAFKA_OPTIONS                                                                              \
	GALE_OPTION(struct kafka_options, brokers, LIST,                                           \
		    "some of the cluster's brokers, as HOST:PORT", .required = true),              \
	GALE_OPTION(struct kafka_options, tls, BOOL, "use TLS; the default if there is a user"),   \
	GALE_OPTION(struct kafka_options, ca_file, TEXT,                                           \
		    "trust these authorities instead of the system's", .resource = true),          \
	GALE_OPTION(struct kafka_options, cert_file, TEXT, "a client certificate",                 \
		    .resource = true),                                                             \
	GALE_OPTION(struct kafka_options, key_file, TEXT, "its key, if in another file",           \
		    .resource = true),                                                             \
	GALE_OPTION(struct kafka_options, user, TEXT, "the user for SASL"),                        \
	GALE_OPTION(struct kafka_options, password, TEXT, "the user's password", .secret = true),  \
	GALE_OPTION(struct kafka_options, sasl, CHOICE, "how the password is proved",              \
		    .choices = KAFKA_SASL_MECHANISMS, .fallback = "scram-sha-512"),                \
	GALE_OPTION(struct kafka_options, patience, DURATION,                                      \
		    "how long a run that is meant to end waits for brokers; 0 for ever",           \
		    .fallback = "1m"),                                                             \
	GALE_OPTION(struct kafka_options, properties, MAP, "further properties for librdkafka",    \
		    .secret = true)
// clang-format on

// A property that a component gives librdkafka. A list of them ends with one that has no name.
struct kafka_property {
	const char *name, *value; // a NULL value leaves it unset
	// Why the option `properties` must not change it, or NULL if it is only a default.
	const char *fixed;
};

struct kafka_client {
	rd_kafka_t *handle; // NULL while it is closed
	gale_task *task;
	bool has_connected, has_worked;
	bool troubled; // a broker has failed since kafka_succeeded
	gale_counter *errors;
};

// These are for declare, and return false if they refuse the topology.
bool kafka_declare(gale_node *node, struct kafka_options *options,
		   const struct kafka_property *properties);
bool kafka_declare_topic(gale_node *node, const char *option, const char *topic);

void kafka_init(struct kafka_client *client, gale_task *task); // from open or prepare

typedef void kafka_delivery_callback(rd_kafka_t *handle, const rd_kafka_message_t *message,
				     void *client);

// Opens a producer or, without `delivered`, a consumer. Returns false after gale_abort.
bool kafka_open(struct kafka_client *client, const struct kafka_property *properties,
		kafka_delivery_callback *delivered);
void kafka_close(struct kafka_client *client);

// The value in force of a property that is a number of milliseconds, in nanoseconds.
int64_t kafka_duration(const struct kafka_client *client, const char *property);

// Reports an error, and returns false. If it means that the cluster refuses settings that have
// never worked, waiting will not help, so the run is aborted.
bool kafka_failed(struct kafka_client *client, rd_kafka_resp_err_t error, const char *format, ...)
	GALE_PRINTF(3, 4);
void kafka_connected(struct kafka_client *client); // a broker has answered
void kafka_succeeded(struct kafka_client *client); // and has done what the component is for
