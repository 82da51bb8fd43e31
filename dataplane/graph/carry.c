// SPDX-License-Identifier: BSD-3-Clause
// Decides which bolts have event time and marks carried through them, and which have their inputs
// merged by time. Both need a struct row_context after each delivered row.
#include <gale/value.h>

#include "dataplane/base/memory.h"
#include "dataplane/graph/node.h"

// The members of a row_context are named by their roles, with GALE_NO_ROLE for the event time.
static const gale_role members[] = { GALE_NO_ROLE,       GALE_ROLE_BEHIND,  GALE_MARK_LATE,
				     GALE_MARK_OVERFLOW, GALE_MARK_PARTIAL, GALE_MARK_LOSSY,
				     GALE_MARK_SAMPLED };

static const gale_field *find_member(const gale_schema *schema, gale_role member)
{
	return member ? gale_schema_role(schema, member) : gale_schema_event_time(schema);
}

static uint32_t member_offset(gale_role member)
{
	if (member >= GALE_MARK_LATE)
		return offsetof(struct row_context, marks) + member - GALE_MARK_LATE;
	return member ? offsetof(struct row_context, behind) : offsetof(struct row_context, time);
}

// The first input's field for a member, if every input has one.
static const gale_field *offered_member(const struct component *component, gale_role member)
{
	const gale_field *field = NULL;
	for (unsigned i = component->input_count; i--;)
		if (!(field = find_member(component->inputs[i]->sent, member)))
			break;
	return field;
}

void carry_declare_fields(gale_node *node)
{
	struct component *component = &node->component;
	const bool timed = offered_member(component, GALE_NO_ROLE);
	bool emits_time = false;
	for (unsigned stream = 0; stream < component->output_count; stream++)
		emits_time |= gale_schema_event_time(&component->outputs[stream].schema) != NULL;
	component->sets_time =
		is_spout(component) || component->traits & GALE_SETS_TIME || (emits_time && !timed);
	component->time_source = component->sets_time || !component->input_count
					 ? component
					 : component->inputs[0]->source->time_source;
	for (unsigned i = 1; i < component->input_count; i++)
		if (component->inputs[i]->source->time_source != component->time_source)
			component->time_source = component;
	// The rows of such a bolt do not each come from one input row.
	if (node->owner || component->traits & (GALE_REORDERS | GALE_RANKS))
		return;

	for (unsigned stream = 0; stream < component->output_count; stream++) {
		const gale_schema *schema = &component->outputs[stream].schema;
		for (const gale_role *member = members; member < members + GALE_COUNT(members);
		     member++) {
			const gale_field *field = offered_member(component, *member);
			const bool of_time = *member < GALE_MARK_LATE;
			if (field && !find_member(schema, *member) &&
			    !(of_time && (component->sets_time || component->type->watermark)))
				outputs_add_carried(
					node, stream,
					(gale_field){ field->name, field->kind, .help = field->help,
						      .event_time = !*member, .role = *member,
						      .hidden = true, .period = field->period });
		}
	}
}

static bool stream_carries(const gale_node *node, unsigned stream)
{
	const gale_schema *schema = &node->component.outputs[stream].schema;
	for (uint32_t i = schema->count - node->plans[stream].carried; i < schema->count; i++)
		if (!schema->fields[i].unused)
			return true;
	return false;
}

static bool has_several_senders(const struct component *component)
{
	const struct subscription *input = component->inputs[0];
	const bool paired = input->grouping == GROUPING_LOCAL_OR_SHUFFLE;
	const bool one_reads = node_of(input->source)->shares_files && input->source->order_matters;
	return component->input_count > 1 ||
	       (!one_reads && input->source->tasks.count > (paired ? component->tasks.count : 1));
}

static bool needs_merge(const gale_node *node)
{
	const struct component *component = &node->component;
	// Inputs that have their time from one source drift apart by no more than their edges hold.
	if (component->traits & GALE_ALIGNS &&
	    (component->time_source == component || component->traits & GALE_LOCKSTEP))
		return true;
	// The windows upstream may have only one task now, but a rebalance can give them more.
	if (component->traits & GALE_ORDERED && component->traits & GALE_UNORDERED &&
	    !order_has_one_sender(node))
		return true;
	return component->needs_time_order && has_several_senders(component);
}

static bool is_after_fork(const struct component *component)
{
	for (unsigned i = 0; i < component->input_count; i++) {
		const struct component *source = component->inputs[i]->source;
		unsigned subscribers = 0;
		for (unsigned stream = 0; stream < source->output_count; stream++)
			subscribers += source->outputs[stream].subscriber_count;
		if (source->after_fork || subscribers > 1 || component->tasks.count > 1 ||
		    source->tasks.count > 1)
			return true;
	}
	return false;
}

void carry_use_upstream(gale_node *node)
{
	struct component *component = &node->component;
	for (unsigned stream = 0; stream < component->output_count; stream++)
		component->carries |= stream_carries(node, stream);
	// The rows of devices arrive in the order of their time as it is, and cannot wait.
	const bool can_merge = !node->real_time && offered_member(component, GALE_NO_ROLE);
	component->needs_time_order = can_merge && (node->time_order_is_required ||
						    !(component->traits & GALE_UNORDERED));
	component->merges = can_merge && needs_merge(node);

	for (size_t m = 0; (component->carries || component->merges) && m < GALE_COUNT(members);
	     m++)
		for (unsigned i = 0;
		     offered_member(component, members[m]) && i < component->input_count; i++) {
			const gale_schema *sent = component->inputs[i]->sent;
			schema_use(sent, find_member(sent, members[m])->name);
		}
}

// Makes room for a context after each row of a schema, and returns its offset.
static uint32_t add_context(gale_schema *schema)
{
	const uint32_t offset = round_up(schema->size, _Alignof(struct row_context));
	schema->size = offset + sizeof(struct row_context);
	return offset;
}

static void deliver_context(const struct component *component, struct subscription *input)
{
	const uint32_t context = add_context(&input->delivered);
	input->same_layout = false;
	input->has_behind = offered_member(component, GALE_ROLE_BEHIND);
	for (size_t m = 0; m < GALE_COUNT(members); m++) {
		const gale_field *field = find_member(input->sent, members[m]);
		if (offered_member(component, members[m]))
			input->spans[input->span_count++] =
				(struct span){ field->offset, context + member_offset(members[m]),
					       gale_kind_size(field->kind) };
	}
}

// A bolt that uses all fields may go through them by position, so it must not meet others.
static gale_schema without_hidden(gale_node *node, const gale_schema *schema)
{
	gale_field *fields = gale_node_alloc(node, schema->count, sizeof *fields);
	gale_schema visible = { fields, 0, schema->size };
	for (uint32_t i = 0; i < schema->count; i++)
		if (!schema->fields[i].hidden || !schema->fields[i].unused)
			fields[visible.count++] = schema->fields[i];
	return visible;
}

void carry_lay_out(gale_node *node)
{
	struct component *component = &node->component;
	component->after_fork = is_after_fork(component);
	for (unsigned i = 0; i < component->input_count; i++) {
		struct subscription *input = component->inputs[i];
		input->reordered = input->source->traits & (GALE_REORDERS | GALE_RANKS);
		for (unsigned s = 0; s < input->source->input_count; s++)
			input->reordered |= input->source->inputs[s]->reordered;
		input->visible = without_hidden(node, &input->delivered);
		input->link.schema = &input->visible;
		if (component->carries || component->merges)
			deliver_context(component, input);
	}
	for (unsigned stream = 0; stream < component->output_count; stream++) {
		struct output *output = &component->outputs[stream];
		const uint32_t context =
			stream_carries(node, stream) ? add_context(&output->schema) : 0;
		for (uint32_t i = output->written.count; context && i < output->schema.count; i++) {
			gale_field *field = &node->plans[stream].fields[i];
			field->offset = context + member_offset(field->role);
		}
		const gale_field *time = gale_schema_event_time(&output->schema);
		output->time_offset = time && !time->unused ? (int)time->offset : -1;
	}
}
