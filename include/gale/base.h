// SPDX-License-Identifier: BSD-3-Clause
// Definitions that all of Gale's headers need: symbol visibility, the ABI number and the handles.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A plugin loads only if it was compiled with the same number.
#define GALE_ABI 1

#define GALE_API __attribute__((visibility("default")))
#define GALE_SYMBOL(name) __asm__(name) // for a function whose arguments have gained a member
#define GALE_PRINTF(string, first) __attribute__((format(printf, string, first)))
#define GALE_COUNT(array) (sizeof(array) / sizeof((array)[0]))

// Durations are int64_t nanoseconds.
#define GALE_MICROSECOND INT64_C(1000)
#define GALE_MILLISECOND INT64_C(1000000)
#define GALE_SECOND INT64_C(1000000000)

typedef struct gale_topology gale_topology; // a graph of spouts and bolts
typedef struct gale_node gale_node; // one component of a topology
typedef struct gale_task gale_task; // one running instance of a component
typedef struct gale_worker gale_worker; // a running topology
