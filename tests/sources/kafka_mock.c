// SPDX-License-Identifier: BSD-3-Clause
// Runs librdkafka's mock cluster on loopback, with as many brokers as its argument says. It prints
// their addresses, and then takes a command a line, and answers each with librdkafka's error code:
//
//	topic NAME PARTITIONS		makes a topic
//	leader TOPIC PARTITION BROKER	moves a partition
//	down BROKER, up BROKER
//	fail API_KEY ERROR COUNT	makes the next requests of that kind fail
//	stall BROKER API_KEY MS		delays its next reply of that kind
//	cap API_KEY VERSION		offers no later version of that request
//	deny TOPIC ERROR		gives a topic an error in its metadata
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <librdkafka/rdkafka.h>
// This one must come second.
#include <librdkafka/rdkafka_mock.h>

static const char *word(char **line)
{
	return strtok_r(*line, " \n", line) ?: "";
}

static int number(char **line)
{
	return (int)strtol(word(line), NULL, 10);
}

static rd_kafka_resp_err_t obey(rd_kafka_mock_cluster_t *cluster, char *line)
{
	const char *verb = word(&line);
	const bool names_topic =
		!strcmp(verb, "topic") || !strcmp(verb, "leader") || !strcmp(verb, "deny");
	const char *topic = names_topic ? word(&line) : NULL;
	const int first = number(&line), second = number(&line), third = number(&line);
	if (!strcmp(verb, "topic"))
		return rd_kafka_mock_topic_create(cluster, topic, first, 1);
	if (!strcmp(verb, "leader"))
		return rd_kafka_mock_partition_set_leader(cluster, topic, first, second);
	if (!strcmp(verb, "down"))
		return rd_kafka_mock_broker_set_down(cluster, first);
	if (!strcmp(verb, "up"))
		return rd_kafka_mock_broker_set_up(cluster, first);
	if (!strcmp(verb, "cap"))
		return rd_kafka_mock_set_apiversion(cluster, (int16_t)first, 0, (int16_t)second);
	if (!strcmp(verb, "stall"))
		return rd_kafka_mock_broker_push_request_error_rtts(
			cluster, first, (int16_t)second, 1, RD_KAFKA_RESP_ERR_NO_ERROR, third);
	if (!strcmp(verb, "deny"))
		rd_kafka_mock_topic_set_error(cluster, topic, first);
	else if (!strcmp(verb, "fail"))
		for (int i = 0; i < third; i++)
			rd_kafka_mock_push_request_errors(cluster, (int16_t)first, 1, second);
	else
		return RD_KAFKA_RESP_ERR__INVALID_ARG;
	return RD_KAFKA_RESP_ERR_NO_ERROR;
}

int main(int argc, char **argv)
{
	char line[512];
	rd_kafka_t *host = rd_kafka_new(RD_KAFKA_PRODUCER, NULL, line, sizeof line);
	rd_kafka_mock_cluster_t *cluster =
		host && argc == 2 ? rd_kafka_mock_cluster_new(host, number(&argv[1])) : NULL;
	if (!cluster)
		return EXIT_FAILURE;
	setlinebuf(stdout);
	puts(rd_kafka_mock_cluster_bootstraps(cluster));
	while (fgets(line, sizeof line, stdin))
		printf("%d\n", obey(cluster, line));
	rd_kafka_mock_cluster_destroy(cluster);
	rd_kafka_destroy(host);
	return EXIT_SUCCESS;
}
