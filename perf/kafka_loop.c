// SPDX-License-Identifier: BSD-3-Clause
// Bare librdkafka loops, as yardsticks for the Kafka spout and sink, and a mock cluster for both.
//
//	kafka-loop serve PARTITIONS		prints its address, and ends with standard input
//	kafka-loop produce BROKER FILE		sends each line as a message
//	kafka-loop consume BROKER PARTITIONS	prints how many messages the topic has
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <librdkafka/rdkafka.h>
// This one must come second.
#include <librdkafka/rdkafka_mock.h>

#define TOPIC "perf"

enum { BURST = 1024 };

static rd_kafka_t *connect_with(rd_kafka_type_t type, const char *broker,
				const char *const *properties)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	rd_kafka_conf_set(conf, "bootstrap.servers", broker, NULL, 0);
	for (; *properties; properties += 2)
		rd_kafka_conf_set(conf, properties[0], properties[1], NULL, 0);
	return rd_kafka_new(type, conf, NULL, 0);
}

static int serve(int partitions)
{
	static const char *const quiet[] = { "log_level", "4", NULL };
	rd_kafka_mock_cluster_t *cluster =
		rd_kafka_mock_cluster_new(connect_with(RD_KAFKA_PRODUCER, "", quiet), 1);
	rd_kafka_mock_topic_create(cluster, TOPIC, partitions, 1);
	puts(rd_kafka_mock_cluster_bootstraps(cluster));
	fflush(stdout);
	return getchar() != EOF;
}

// A line is its own key, so that the partitions fill evenly.
static int produce(const char *broker, const char *path)
{
	static const char *const properties[] = { "enable.idempotence", "true", "partitioner",
						  "murmur2_random", NULL };
	rd_kafka_t *client = connect_with(RD_KAFKA_PRODUCER, broker, properties);
	rd_kafka_topic_t *topic = rd_kafka_topic_new(client, TOPIC, NULL);
	FILE *file = fopen(path, "r");
	if (!file)
		return EXIT_FAILURE;
	char *line = NULL;
	size_t capacity = 0;
	for (ssize_t size; (size = getline(&line, &capacity, file)) > 0;)
		while (rd_kafka_produce(topic, RD_KAFKA_PARTITION_UA, RD_KAFKA_MSG_F_COPY, line,
					size - 1, line, size - 1, NULL))
			rd_kafka_poll(client, 1);
	free(line);
	fclose(file);
	return rd_kafka_flush(client, -1) != RD_KAFKA_RESP_ERR_NO_ERROR;
}

static int consume(const char *broker, int partitions)
{
	static const char *const properties[] = { "enable.partition.eof",
						  "true",
						  "queued.min.messages",
						  "10000000",
						  "queued.max.messages.kbytes",
						  "1048576",
						  "fetch.max.bytes",
						  "2097152",
						  "fetch.wait.max.ms",
						  "10",
						  NULL };
	rd_kafka_t *client = connect_with(RD_KAFKA_CONSUMER, broker, properties);
	rd_kafka_topic_t *topic = rd_kafka_topic_new(client, TOPIC, NULL);
	rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
	for (int partition = 0; partition < partitions; partition++)
		rd_kafka_consume_start_queue(topic, partition, 0, queue);
	size_t total = 0;
	while (partitions) {
		rd_kafka_message_t *messages[BURST];
		const ssize_t count = rd_kafka_consume_batch_queue(queue, 10, messages, BURST);
		for (ssize_t i = 0; i < count; i++) {
			partitions -= messages[i]->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
			total += !messages[i]->err;
			rd_kafka_message_destroy(messages[i]);
		}
	}
	printf("%zu\n", total);
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	if (argc == 3 && strcmp(argv[1], "serve") == 0)
		return serve((int)strtol(argv[2], NULL, 10));
	if (argc == 4 && strcmp(argv[1], "produce") == 0)
		return produce(argv[2], argv[3]);
	if (argc == 4 && strcmp(argv[1], "consume") == 0)
		return consume(argv[2], (int)strtol(argv[3], NULL, 10));
	return EXIT_FAILURE;
}
