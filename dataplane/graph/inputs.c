// SPDX-License-Identifier: BSD-3-Clause
// Turns a node's sources into subscriptions: finds each one's stream, fields and grouping.
#include <sys/param.h>

#include <gale/value.h>

#include "dataplane/base/memory.h"
#include "dataplane/graph/node.h"
#include "dataplane/graph/registry.h"
#include "dataplane/runtime/trees/acker.h"

static const char *const grouping_names[] = {
	[GROUPING_LOCAL_OR_SHUFFLE] = "local_or_shuffle",
	[GROUPING_SHUFFLE] = "shuffle",
	[GROUPING_NONE] = "none",
	[GROUPING_FIELDS] = "fields",
	[GROUPING_PARTIAL_KEY] = "partial_key",
	[GROUPING_ALL] = "all",
	[GROUPING_GLOBAL] = "global",
	[GROUPING_DIRECT] = "direct",
};

// This is a form of the fields grouping, and the engine treats it as that in all but its hash.
static const char symmetric_name[] = "symmetric";

// One of a node's sources, with the subscription made from it.
struct node_input {
	gale_node *node;
	struct source source;
	struct subscription *subscription;
};

static struct node_input input_of(gale_node *node, unsigned index,
				  struct subscription *subscription)
{
	const struct source source = node->stage
					     ? (struct source){ { node->stage->component.name } }
					     : node->sources[index];
	return (struct node_input){ node, source, subscription };
}

#define REFUSE(input, ...)                                                                         \
	node_refuse((input)->node->topology, (input)->node, (input)->source.place, __VA_ARGS__)

static const gale_field *find_sent(const struct node_input *input, const char *name)
{
	const struct subscription *subscription = input->subscription;
	const gale_field *field = gale_schema_find(subscription->sent, name);
	if (!field)
		REFUSE(input, "%s has no field \"%s\"%s", subscription->source->name, name,
		       schema_hint(input->node, subscription->sent, name));
	return field;
}

static struct subscription *subscribe(gale_node *target, struct component *source, unsigned stream)
{
	struct component *component = &target->component;
	const struct output *output =
		stream < source->output_count ? &source->outputs[stream] : &source->updates;
	struct subscription *subscription =
		topology_alloc(target->topology, 1, sizeof *subscription);
	*subscription = (struct subscription){
		.link = { source->name, output->name, component->name,
			  .schema = &subscription->delivered },
		.source = source,
		.target = component,
		.stream = stream,
		.input = component->input_count,
		.tracked = source->tracked,
		.sent = &output->schema,
	};
	GALE_APPEND(component->inputs, component->input_count, subscription);
	return subscription;
}

static bool find_stream(struct node_input *input)
{
	const gale_source *written = &input->source.written;
	struct component *source =
		&topology_find(input->node->topology, written->component)->component;
	gale_speller speller = { .typed = written->stream ?: "default" };
	for (unsigned i = 0; i < source->output_count; i++) {
		if (strcmp(source->outputs[i].name, speller.typed) == 0) {
			input->subscription = subscribe(input->node, source, i);
			return true;
		}
		gale_speller_offer(&speller, source->outputs[i].name);
	}
	if (!source->output_count)
		return REFUSE(input, "%s emits nothing", source->name);
	return REFUSE(input, "%s has no stream \"%s\"%s", source->name, speller.typed,
		      speller.hint);
}

// A bolt that has an input struct gets each of its members from the source's field of that name.
static bool offer_struct(const struct node_input *input, const gale_schema *wanted)
{
	gale_field *fields = gale_node_alloc(input->node, wanted->count, sizeof *fields);
	for (uint32_t i = 0; i < wanted->count; i++) {
		const gale_field *sent = find_sent(input, wanted->fields[i].name);
		if (!sent)
			return false;
		if (sent->kind != wanted->fields[i].kind)
			return REFUSE(input, "it takes \"%s\" as %s, but %s emits it as %s",
				      sent->name, gale_kind_name(wanted->fields[i].kind),
				      input->subscription->source->name,
				      gale_kind_name(sent->kind));
		fields[i] = *sent;
		fields[i].offset = wanted->fields[i].offset;
		fields[i].unused = false;
	}
	input->subscription->delivered = (gale_schema){ fields, wanted->count, wanted->size };
	return true;
}

// Any other bolt gets the fields that the inputs in `among` have in common, in the first's layout.
static void offer_shared(const struct node_input *input, struct subscription *const *among,
			 unsigned count)
{
	const gale_schema *first = among[0]->sent;
	gale_field *fields = gale_node_alloc(input->node, first->count, sizeof *fields);
	uint32_t shared = 0;
	for (const gale_field *field = first->fields; field < first->fields + first->count;
	     field++) {
		gale_field common = *field;
		bool everywhere = true;
		for (unsigned i = 0; i < count && everywhere; i++) {
			const gale_field *other = gale_schema_find(among[i]->sent, field->name);
			everywhere = other && other->kind == field->kind;
			common.always_one &= everywhere && other->always_one;
			common.hidden |= everywhere && other->hidden;
			common.event_time &= everywhere && other->event_time;
			if (everywhere && other->meaning != common.meaning)
				common.meaning = GALE_NO_MEANING;
			// The start of a window may be joined by other times, but a mark not by a
			// column.
			if (everywhere && other->role != common.role)
				common.role =
					common.kind == GALE_TIME ? GALE_ROLE_WINDOW : GALE_NO_ROLE;
		}
		common.unused = true;
		if (everywhere)
			fields[shared++] = common;
	}
	input->subscription->delivered = (gale_schema){ fields, shared, 0 };
}

bool inputs_connect(gale_node *node)
{
	struct component *component = &node->component;
	const unsigned count = node->stage ? 1 : node->source_count;
	if (is_spout(component) && count)
		return gale_refuse(node, NULL, "it is a spout, so it cannot have an input");
	if (!is_spout(component) && !count)
		return gale_refuse(node, NULL, "it is a bolt, so it needs an input (from)");

	component->input_count = 0;
	for (unsigned i = 0; i < count; i++) {
		struct node_input input = input_of(node, i, NULL);
		if (!find_stream(&input))
			return false;
	}
	for (unsigned i = 0; i < count; i++) {
		const struct node_input input = input_of(node, i, component->inputs[i]);
		if (component->type->input.size) {
			if (!offer_struct(&input, &component->type->input))
				return false;
		} else if (component->traits & GALE_MIXED_INPUTS) {
			offer_shared(&input, &component->inputs[i], 1);
		} else {
			offer_shared(&input, component->inputs, count);
		}
	}
	return true;
}

static gale_list split_names(gale_node *node, const char *text)
{
	const char **names = gale_node_alloc(node, text ? strlen(text) : 0, sizeof *names);
	gale_list list = { .items = names };
	char *rest = (char *)topology_copy(node->topology, text);
	for (const char *name; rest && (name = strsep(&rest, ", "));)
		if (*name)
			names[list.count++] = name;
	return list;
}

static bool name_grouping(const struct node_input *input, const char *name)
{
	struct subscription *subscription = input->subscription;
	// local-or-shuffle is how Storm's documentation spells it.
	char *spelled = (char *)topology_copy(input->node->topology, name);
	for (char *dash = spelled; (dash = strchr(dash, '-'));)
		*dash = '_';

	// An exported grouping wins over a built-in one of the same name.
	gale_speller speller = { .typed = name };
	subscription->grouping = GROUPING_CUSTOM;
	subscription->custom = registry_grouping(name);
	registry_offer_names(&registry.groupings, &speller);
	for (size_t i = 0; !subscription->custom && i < GALE_COUNT(grouping_names); i++) {
		subscription->grouping = i;
		if (strcmp(grouping_names[i], spelled) == 0)
			return true;
		gale_speller_offer(&speller, grouping_names[i]);
	}
	gale_speller_offer(&speller, symmetric_name);
	subscription->symmetric = !subscription->custom && strcmp(name, symmetric_name) == 0;
	if (subscription->symmetric)
		subscription->grouping = GROUPING_FIELDS;
	return subscription->custom || subscription->symmetric ||
	       REFUSE(input, "unknown grouping \"%s\"%s", name, speller.hint);
}

bool kinds_hash_alike(gale_kind one, gale_kind other)
{
	return one == other || (gale_kind_is_integer(one) && gale_kind_is_integer(other));
}

static bool has_pairs(const struct node_input *input)
{
	const gale_list fields = input->subscription->link.fields;
	if (fields.count < 2)
		return REFUSE(input,
			      "the symmetric grouping needs pairs of fields, such as src, dst");
	for (size_t i = 0; i + 1 < fields.count; i += 2) {
		const gale_field *one = find_sent(input, fields.items[i]);
		const gale_field *other = find_sent(input, fields.items[i + 1]);
		if (!kinds_hash_alike(one->kind, other->kind))
			return REFUSE(
				input,
				"the symmetric grouping pairs \"%s\" (%s) with \"%s\" (%s); "
				"name the two ends in turn, as in src, dst, sport, dport, proto",
				one->name, gale_kind_name(one->kind), other->name,
				gale_kind_name(other->kind));
	}
	return true;
}

static gale_list key_of(const gale_node *node, const struct subscription *subscription)
{
	return node->input_keys ? node->input_keys[subscription->input] : node->key;
}

static bool choose_grouping(const struct node_input *input)
{
	const gale_node *node = input->node;
	const gale_source *written = &input->source.written;
	struct subscription *subscription = input->subscription;
	gale_list *fields = &subscription->link.fields;
	*fields = split_names(input->node, written->fields);

	if (written->custom) {
		subscription->grouping = GROUPING_CUSTOM;
		subscription->custom = written->custom;
	} else if (written->grouping) {
		if (!name_grouping(input, written->grouping))
			return false;
	} else if (fields->count) {
		subscription->grouping = GROUPING_FIELDS;
	} else if (node->keyed) {
		subscription->grouping = node->key.count ? GROUPING_FIELDS : GROUPING_GLOBAL;
		subscription->symmetric = node->symmetric && node->key.count;
		*fields = key_of(node, subscription);
	}
	subscription->link.grouping = subscription->custom ? subscription->custom->name ?: "custom"
				      : subscription->symmetric
					      ? symmetric_name
					      : grouping_names[subscription->grouping];

	const bool by_key = subscription->grouping == GROUPING_FIELDS ||
			    subscription->grouping == GROUPING_PARTIAL_KEY;
	if (by_key && !fields->count)
		return REFUSE(input, "the %s grouping needs fields", subscription->link.grouping);
	if (!by_key && !subscription->custom && fields->count)
		return REFUSE(input, "the %s grouping takes no fields",
			      subscription->link.grouping);
	for (size_t i = 0; i < fields->count; i++)
		if (!find_sent(input, fields->items[i]))
			return false;
	return !subscription->symmetric || has_pairs(input);
}

// Whether the fields at `index` of two inputs' groupings are the same part of the node's key.
static bool is_same_part(const gale_node *node, const struct subscription *one,
			 const struct subscription *other, size_t index)
{
	const gale_list key = key_of(node, one), other_key = key_of(node, other);
	for (size_t k = 0; k < key.count; k++)
		if (strcmp(key.items[k], one->link.fields.items[index]) == 0 &&
		    strcmp(other_key.items[k], other->link.fields.items[index]) == 0)
			return true;
	return false;
}

// Whether the two ends of each of the grouping's pairs are those of a pair of the key, in its
// order.
static bool keeps_pairs(gale_list fields, gale_list key)
{
	for (size_t i = 0; i < fields.count; i += 2) {
		bool found = false;
		for (size_t k = 0; k < key.count; k += 2)
			found |= strcmp(fields.items[i], key.items[k]) == 0 &&
				 strcmp(fields.items[MIN(i + 1, fields.count - 1)],
					key.items[MIN(k + 1, key.count - 1)]) == 0;
		if (!found)
			return false;
	}
	return true;
}

// Checks that a key's rows reach one task. Part of the key will do, if all inputs use that part.
static bool respects_key(const struct node_input *input)
{
	const struct subscription *subscription = input->subscription;
	const struct subscription *first = input->node->component.inputs[0];
	const gale_list fields = subscription->link.fields;
	bool respects = (subscription->grouping == GROUPING_GLOBAL ||
			 subscription->grouping == GROUPING_FIELDS) &&
			fields.count == first->link.fields.count &&
			subscription->symmetric == first->symmetric;
	if (input->node->symmetric && fields.count)
		respects &= subscription->symmetric && keeps_pairs(fields, input->node->key);
	for (size_t i = 0; respects && i < fields.count; i++)
		respects = is_same_part(input->node, subscription, first, i);
	return respects || REFUSE(input,
				  "the %s grouping from %s would spread one key over its tasks; "
				  "leave the grouping out",
				  subscription->link.grouping, subscription->source->name);
}

static void attach(gale_topology *topology, struct output *output,
		   struct subscription *subscription)
{
	subscription->number = topology->subscription_count++;
	GALE_APPEND(output->subscribers, output->subscriber_count, subscription);
}

static bool fits_stream(const struct node_input *input, const struct output *output)
{
	const struct subscription *subscription = input->subscription;
	for (unsigned i = 0; i < output->subscriber_count; i++) {
		const struct subscription *other = output->subscribers[i];
		if (other->target == subscription->target)
			return REFUSE(input, "it subscribes twice to stream %s of %s", output->name,
				      subscription->source->name);
		if ((other->grouping == GROUPING_DIRECT) !=
		    (subscription->grouping == GROUPING_DIRECT))
			return REFUSE(
				input,
				"either it and %s both take stream %s of %s directly, or neither",
				other->target->name, output->name, subscription->source->name);
	}
	return true;
}

bool inputs_group(gale_node *node)
{
	for (unsigned i = 0; i < node->component.input_count; i++) {
		struct subscription *subscription = node->component.inputs[i];
		const struct node_input input = input_of(node, i, subscription);
		struct output *output = &subscription->source->outputs[subscription->stream];
		if (!choose_grouping(&input) || (node->keyed && !respects_key(&input)) ||
		    !fits_stream(&input, output))
			return false;
		subscription->drop = input.source.written.drop;
		node->component.tracked |= subscription->tracked;
		attach(node->topology, output, subscription);
	}
	return true;
}

static void make_system(struct subscription *subscription)
{
	subscription->link.grouping = grouping_names[GROUPING_DIRECT];
	subscription->grouping = GROUPING_BY_TREE;
	subscription->system = subscription->same_layout = true;
	subscription->tracked = false;
	subscription->delivered = acker_type.input;
}

void inputs_connect_acker(gale_node *acker)
{
	gale_topology *topology = acker->topology;
	struct graph *graph = &topology->graph;
	for (unsigned i = 0; i < graph->component_count; i++) {
		struct component *source = graph->components[i];
		if (!source->tracked)
			continue;
		source->updates =
			(struct output){ .name = "__updates", .schema = acker_type.input };
		struct subscription *updates = subscribe(acker, source, source->output_count);
		make_system(updates);
		attach(topology, &source->updates, updates);
	}

	graph->verdicts = topology_alloc(topology, 1, sizeof *graph->verdicts);
	*graph->verdicts = (struct subscription){
		.link = { acker->component.name, "__verdicts", .schema = &acker_type.input },
		.number = topology->subscription_count++,
		.source = &acker->component,
		.sent = &acker_type.input,
	};
	make_system(graph->verdicts);
}
