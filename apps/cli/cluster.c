// SPDX-License-Identifier: BSD-3-Clause
// Declares the cluster's verbs. Both programs link this, so that their help and usage errors agree.
#include "apps/cli/cluster.h"

static const cli_option cluster_options[] = {
	{ "zookeeper", "HOSTS", "the cluster's ZooKeeper servers, as HOST:PORT,...",
	  .required = true },
	{ "key", "FILE", "the cluster's key, from gale keygen", .required = true },
	{ 0 },
};

static const cli_option daemon_options[] = {
	{ "listen", "ADDRESS:PORT", "where the rest of the cluster reaches it", .required = true },
	{ "dir", "FOLDER", "where it keeps its files", .required = true },
	{ "session-timeout", "DURATION",
	  "the silence after which ZooKeeper takes it for dead (6s)" },
	{ 0 },
};

CLI_VERB(keygen, .section = CLI_CLUSTER, .summary = "make a cluster's key", .arguments = "FILE",
	 .min_arguments = 1, .max_arguments = 1,
	 .description =
		 "Writes a new random key that only its owner can read. Every machine and user of "
		 "the cluster needs a copy, and whoever has one can run any code on it.",
	 .examples = CLI_EXAMPLES({ "keygen cluster.key", "make a key" }), .run = cli_cluster_run);

CLI_VERB(nimbus, .section = CLI_CLUSTER,
	 .summary = "keep a cluster's packages and assign its tasks",
	 .description =
		 "Run one or more. One leads, and another takes over if it is lost. Topologies "
		 "that are running do not need it.",
	 .options = CLI_OPTIONS(cluster_options, daemon_options),
	 .examples = CLI_EXAMPLES({ "nimbus --zookeeper zk1:2181 --key cluster.key --listen "
				    "head:6627 --dir /var/lib/gale",
				    "run a nimbus" }),
	 .run = cli_cluster_run);

static const cli_option supervisor_options[] = {
	{ "cores", "LIST", "the CPUs to offer, such as 2-7 (all that it may use)" },
	{ "name", "NAME", "this machine's name in the cluster (its address)" },
	{ "label", "LABEL", "something that components can be placed by", .repeats = true },
	{ "worker-port", "PORT",
	  "workers listen on the first free one of 100 ports from here (any port)" },
	{ 0 },
};

CLI_VERB(supervisor, .section = CLI_CLUSTER, .summary = "offer this machine to a cluster",
	 .description =
		 "Offers the machine's cores, ports and labels, and starts, restarts and stops the "
		 "workers that are assigned to it. They drain and end when it does.",
	 .options = CLI_OPTIONS(cluster_options, daemon_options, supervisor_options),
	 .examples = CLI_EXAMPLES(
		 { "supervisor --zookeeper zk1:2181 --key cluster.key --listen tap1:6628 "
		   "--dir /var/lib/gale --cores 2-7 --label paris",
		   "offer six cores" }),
	 .run = cli_cluster_run);

static const cli_option submit_options[] = {
	{ "workers", "N", "how many worker processes (the file's `workers`, or 1)" },
	{ "worker-cores", "N", "how many cores each gets (1)" },
	{ "place", "COMPONENT=MACHINE,...", "the machines or labels that its tasks go to, in turn",
	  .repeats = true },
	{ "one-per-machine", "COMPONENT", "no two of its tasks share a machine", .repeats = true },
	{ "name", "NAME", "its name on the cluster, instead of the file's" },
	{ "state", "FOLDER", "keep checkpoints in this folder, which the machines share" },
	CLI_CHECKPOINT_OPTIONS,
	{ "wait", NULL, "wait until it ends, and print its results" },
	{ 0 },
};

CLI_VERB(
	submit, .section = CLI_CLUSTER, .summary = "run a topology on a cluster",
	.arguments = "TOPOLOGY.yaml", .min_arguments = 1, .max_arguments = 1,
	.description = "Checks the topology, packages it with its plugins, scripts and tables, "
		       "and returns once its workers have started. It runs until it is killed "
		       "or its input ends. Input files are not packaged: they must be on the "
		       "machines that read them. With --state it goes on from the last checkpoint, "
		       "and replaces a running topology that has the same name and folder.",
	.options = CLI_OPTIONS(cluster_options, cli_set_options, cli_secret_options,
			       submit_options),
	.examples = CLI_EXAMPLES({ "submit sites.yaml --workers 3 --place paris=tap1 --zookeeper "
				   "zk1:2181 --key cluster.key",
				   "three workers, with the component paris on the machine tap1" }),
	.run = cli_cluster_run);

static const cli_option logs_options[] = {
	{ "worker", "N", "only this worker's, counting from 0" },
	{ "follow", NULL, "go on until the topology ends", .letter = 'f' },
	{ 0 },
};

CLI_VERB(logs, .section = CLI_CLUSTER, .summary = "print what a topology's workers have written",
	 .arguments = "NAME", .min_arguments = 1, .max_arguments = 1,
	 .description = "What sinks printed goes to stdout, and the workers' messages and errors "
			"to stderr, one worker after another. It also works after the topology "
			"has ended.",
	 .options = CLI_OPTIONS(cluster_options, logs_options),
	 .examples = CLI_EXAMPLES({ "logs talkers -f --zookeeper zk1:2181 --key cluster.key",
				    "watch the results" }),
	 .run = cli_cluster_run);
