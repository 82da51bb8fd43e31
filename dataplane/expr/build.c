// SPDX-License-Identifier: BSD-3-Clause
// Makes terms: resolves names, picks the overload of an operation, converts kinds and folds
// constants.
#include <inttypes.h>
#include <stdlib.h>

#include <gale/memory.h>
#include <gale/value.h>

#include "dataplane/expr/compiler.h"
#include "dataplane/graph/missing.h"

// A field hides the constant of the same name.
static const struct {
	const char *name;
	uint64_t value;
} constants[] = {
	{ "icmp", 1 },   { "igmp", 2 },   { "tcp", 6 },    { "udp", 17 },    { "gre", 47 },
	{ "esp", 50 },   { "ah", 51 },    { "icmp6", 58 }, { "icmpv6", 58 }, { "sctp", 132 },
	{ "FIN", 0x01 }, { "SYN", 0x02 }, { "RST", 0x04 }, { "PSH", 0x08 },  { "ACK", 0x10 },
	{ "URG", 0x20 }, { "ECE", 0x40 }, { "CWR", 0x80 },
};

static struct term *add_term(struct compiler *compiler, struct term model)
{
	gale_expr *expr = compiler->expr;
	if (expr->term_count == MAX_TERMS) {
		set_free(model.set);
		return expr_error(compiler, compiler->token.start,
				  "more than %d operators and operands; \"in [...]\" counts as one",
				  MAX_TERMS);
	}
	struct term *term = gale_alloc(1, sizeof(*term));
	*term = model;
	term->column = &term->value;
	expr->terms[expr->term_count++] = term;
	return term;
}

void terms_truncate(gale_expr *expr, size_t count)
{
	while (expr->term_count > count) {
		struct term *term = expr->terms[--expr->term_count];
		set_free(term->set);
		free(term);
	}
}

// Adds a term, and computes it at once if all its operands are constants.
static struct term *add_folded(struct compiler *compiler, struct term model)
{
	bool constant = true;
	for (size_t i = 0; i < MAX_OPERANDS; i++) {
		if (model.operands[i] == NULL)
			model.operands[i] = model.operands[0];
		constant &= model.operands[i] == NULL || model.operands[i]->run == NULL;
	}
	struct term *term = add_term(compiler, model);
	if (term != NULL && constant) {
		term->run(term, (struct expr_batch){ .count = 1 });
		term->run = NULL;
		for (size_t i = 0; term->text != NULL && i < MAX_OPERANDS; i++)
			expr_release_text(term->operands[i]->text);
	}
	return term;
}

struct term *term_constant(struct compiler *compiler, gale_kind kind, union expr_value value)
{
	return add_term(compiler, (struct term){ .kind = kind, .value = value });
}

struct term *term_in(struct compiler *compiler, struct term *value, struct expr_set *set)
{
	return add_folded(compiler, (struct term){ .run = set_finish(set),
						   .kind = GALE_BOOL,
						   .operands = { value },
						   .set = set });
}

static struct term *term_field(struct compiler *compiler, const gale_field *field)
{
	for (size_t i = 0; i < compiler->expr->term_count; i++)
		if (compiler->expr->terms[i]->field.name == field->name)
			return compiler->expr->terms[i];
	struct term model = { .field = *field };
	model.run = expr_loader(field->kind, &model.kind);
	return add_term(compiler, model);
}

static void *refuse_name(struct compiler *compiler, const struct expr_token *name)
{
	const char *cause =
		compiler->node ? node_explain_missing(compiler->node, compiler->option, name->word)
			       : NULL;
	if (cause)
		return expr_error(compiler, name->start, "%s", cause);
	gale_speller speller = { .typed = name->word };
	for (uint32_t i = 0; i < compiler->schema->count; i++)
		gale_speller_offer(&speller, compiler->schema->fields[i].name);
	gale_speller constant = { .typed = name->word };
	for (size_t i = 0; i < GALE_COUNT(constants); i++)
		gale_speller_offer(&constant, constants[i].name);
	bool nearer =
		constant.hint[0] && (!speller.hint[0] || constant.distance < speller.distance);
	expr_error(compiler, name->start, "no field \"%s\"%s", name->word,
		   gale_speller_advice(nearer ? &constant : &speller));
	return NULL;
}

struct term *term_named(struct compiler *compiler, const struct expr_token *name)
{
	const gale_field *field = gale_schema_find(compiler->schema, name->word);
	if (field != NULL)
		return term_field(compiler, field);
	if (name->type == TOKEN_FIELD)
		return refuse_name(compiler, name);
	bool truth = strcmp(name->word, "true") == 0;
	if (truth || strcmp(name->word, "false") == 0)
		return term_constant(compiler, GALE_BOOL, (union expr_value){ .truth = truth });
	for (size_t i = 0; i < GALE_COUNT(constants); i++)
		if (strcmp(name->word, constants[i].name) == 0)
			return term_constant(compiler, GALE_U64,
					     (union expr_value){ .u64 = constants[i].value });
	return refuse_name(compiler, name);
}

static bool is_convertible(const struct term *term, gale_kind kind)
{
	if (term->kind == kind)
		return true;
	switch (kind) {
	case GALE_I64:
		return term->kind == GALE_U64 && (term->run != NULL || term->value.i64 >= 0);
	case GALE_DOUBLE:
		return gale_kind_is_integer(term->kind);
	case GALE_BOOL:
		return term->tests_bits;
	case GALE_TEXT:
		return term->kind == GALE_BYTES;
	case GALE_TIME:
	case GALE_IP:
	case GALE_MAC:
		return term->kind == GALE_TEXT && term->run == NULL;
	default:
		return false;
	}
}

// This and term_apply call each other once at most, because the operand of a conversion needs none.
struct term *term_as(struct compiler *compiler, const char *at, struct term *term, gale_kind kind)
{
	if (!is_convertible(term, kind))
		return NULL;
	if (term->kind == kind || kind == GALE_I64 || kind == GALE_TEXT)
		return term;
	if (kind == GALE_DOUBLE || kind == GALE_BOOL)
		return term_apply(compiler, at, kind == GALE_BOOL ? "bool" : "double", &term, 1);
	union expr_value value;
	gale_text text = term->value.text;
	if (!gale_parse_value(kind, text.data, text.size, &value))
		return expr_error(compiler, at, "expected %s, found \"%s\"",
				  gale_kind_expects(kind), text.data);
	return term_constant(compiler, kind, value);
}

static bool fits(const struct expr_operation *form, struct term **operands, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!is_convertible(operands[i], form->operands[i]))
			return false;
	return count == MAX_OPERANDS || form->operands[count] == 0;
}

static void describe_kinds(gale_buffer *text, const gale_kind *kinds)
{
	for (size_t i = 0; i < MAX_OPERANDS && kinds[i] != 0; i++)
		gale_buffer_printf(text, "%s%s", i > 0 ? ", " : "(", gale_kind_name(kinds[i]));
	gale_buffer_add_char(text, ')');
}

static void *refuse_operation(struct compiler *compiler, const char *at, const char *name,
			      struct term **operands, size_t count)
{
	gale_speller speller = { .typed = name };
	const struct expr_operation *last = NULL;
	size_t forms = 0;
	for (const struct expr_operation *form = expr_operations; form->name; form++) {
		gale_speller_offer(&speller, form->name);
		if (strcmp(form->name, name) == 0) {
			last = form;
			forms++;
		}
	}
	if (forms == 0)
		return expr_error(compiler, at, "no function \"%s\"%s", name, speller.hint);

	gale_kind found[MAX_OPERANDS] = { 0 };
	for (size_t i = 0; i < count; i++)
		found[i] = operands[i]->field.name ? operands[i]->field.kind : operands[i]->kind;
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	describe_kinds(&text, found);
	if (forms == 1) {
		gale_buffer_add_string(&text, ", but ");
		describe_kinds(&text, last->operands);
	}
	expr_error(compiler, at, "\"%s\" does not take %s", name, gale_buffer_string(&text));
	return NULL;
}

bool term_check_port(struct compiler *compiler, const char *at, const struct term *value,
		     const struct term *other)
{
	// Few machines have this many interfaces, and no common service has a lower port.
	enum { LEAST_SERVICE_PORT = 16 };
	if (value->field.meaning != GALE_INTERFACE || other->run != NULL ||
	    !gale_kind_is_integer(other->kind) || other->value.i64 < LEAST_SERVICE_PORT)
		return true;
	return expr_error(compiler, at,
			  "\"%s\" is the index of an interface; for a TCP or UDP port write sport "
			  "or dport, and for interface %" PRId64 " write int(%s)",
			  value->field.name, other->value.i64, value->field.name);
}

static bool is_comparison(const struct expr_operation *form)
{
	return form->result == GALE_BOOL && strchr("=!<>", form->name[0]);
}

struct term *term_apply(struct compiler *compiler, const char *at, const char *name,
			struct term **operands, size_t count)
{
	const struct expr_operation *form = expr_operations;
	while (form->name && (strcmp(form->name, name) != 0 || !fits(form, operands, count)))
		form++;
	if (form->name == NULL)
		return refuse_operation(compiler, at, name, operands, count);
	if (is_comparison(form) && (!term_check_port(compiler, at, operands[0], operands[1]) ||
				    !term_check_port(compiler, at, operands[1], operands[0])))
		return NULL;
	struct term model = { .run = form->run,
			      .kind = form->result,
			      .tests_bits = strcmp(name, "&") == 0 };
	for (size_t i = 0; i < count; i++) {
		model.operands[i] = term_as(compiler, at, operands[i], form->operands[i]);
		if (model.operands[i] == NULL)
			return NULL;
		if (model.tests_bits && operands[i]->field.meaning == GALE_TCP_FLAGS)
			model.field.meaning = GALE_TCP_FLAGS;
	}
	if (expr_builds_text(model.run)) {
		model.text = gale_alloc(1, sizeof(*model.text));
		model.text->expr = compiler->expr;
		GALE_APPEND(compiler->expr->texts, compiler->expr->text_count, model.text);
	}
	return add_folded(compiler, model);
}
