// SPDX-License-Identifier: BSD-3-Clause
// The engine's API. Helpers for components (gale/table.h, gale/value.h, ...) are included by name.
#pragma once

#include <gale/ack.h>
#include <gale/component.h>
#include <gale/declare.h>
#include <gale/emit.h>
#include <gale/grouping.h>
#include <gale/io.h>
#include <gale/memory.h>
#include <gale/migrate.h>
#include <gale/run.h>
#include <gale/task.h>
#include <gale/topology.h>
