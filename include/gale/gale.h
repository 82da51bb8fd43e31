// SPDX-License-Identifier: BSD-3-Clause
// Includes the core API: start with gale/component.h to write a spout or bolt, and with
// gale/topology.h to build and run a graph. Include helpers such as gale/table.h separately.
#pragma once

#include <gale/ack.h>
#include <gale/component.h>
#include <gale/declare.h>
#include <gale/emit.h>
#include <gale/grouping.h>
#include <gale/io.h>
#include <gale/memory.h>
#include <gale/migrate.h>
#include <gale/reload.h>
#include <gale/run.h>
#include <gale/state.h>
#include <gale/task.h>
#include <gale/time.h>
#include <gale/topology.h>
