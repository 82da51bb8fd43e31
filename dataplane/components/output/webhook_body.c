// SPDX-License-Identifier: BSD-3-Clause
// Cuts a webhook's body into fixed JSON and templates, and fills it in for each row.
#include "webhook_body.h"

#include <jansson.h>
#include <strings.h>

#include <gale/declare.h>
#include <gale/value.h>

enum { MAX_EXPRESSIONS = 256, MAX_PARTS = MAX_EXPRESSIONS + 1 };

struct body_cutter {
	gale_node *node;
	struct webhook_body *body;
	gale_buffer json; // since the last template
	int expressions;
};

static bool begins_mention(const char *text, size_t size)
{
	static const char *const mentions[] = { "@here", "@channel", "@everyone", "@all" };
	for (size_t i = 0; i < GALE_COUNT(mentions); i++)
		if (size >= strlen(mentions[i]) &&
		    strncasecmp(text, mentions[i], strlen(mentions[i])) == 0)
			return true;
	return false;
}

// Slack makes links and mentions of what stands in <>, and wants those and & as HTML entities. It
// may also take a bare @channel for a mention, which an invisible word joiner prevents.
static void escape_for_slack(gale_buffer *out, const char *text, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		if (text[i] == '&' || text[i] == '<' || text[i] == '>')
			gale_buffer_add_string(out, text[i] == '&'   ? "&amp;"
						    : text[i] == '<' ? "&lt;"
								     : "&gt;");
		else if (text[i] == '@' && begins_mention(text + i, size - i))
			gale_buffer_add_string(out, "@\u2060");
		else
			gale_buffer_add_char(out, text[i]);
	}
}

static void end_part(struct body_cutter *cutter, const char *source)
{
	cutter->body->parts[cutter->body->count++] = (struct webhook_body_part){
		gale_node_sprintf(cutter->node, "%s", gale_buffer_string(&cutter->json)),
		source ? gale_node_sprintf(cutter->node, "%s", source) : NULL
	};
	cutter->json.size = 0;
}

static bool cut_string(struct body_cutter *cutter, const char *text)
{
	if (strpbrk(text, "{}") == NULL) {
		gale_format_json_string(&cutter->json, text, strlen(text));
		return true;
	}
	const int expressions = gale_template_declare(cutter->node, "body", text);
	if (expressions < 0)
		return false;
	cutter->expressions += expressions ?: 1;
	if (cutter->expressions > MAX_EXPRESSIONS)
		return gale_refuse(cutter->node, "body", "a body may have at most %d expressions",
				   MAX_EXPRESSIONS);
	end_part(cutter, text);
	return true;
}

// jansson's limit on nesting bounds the recursion.
static bool cut(struct body_cutter *cutter, json_t *value)
{
	gale_buffer *json = &cutter->json;
	const char *key;
	json_t *member;
	size_t index = 0;
	if (json_is_string(value))
		return cut_string(cutter, json_string_value(value));
	if (json_is_object(value)) {
		gale_buffer_add_char(json, '{');
		json_object_foreach(value, key, member) {
			gale_buffer_add_string(json, index++ ? "," : "");
			gale_format_json_string(json, key, strlen(key));
			gale_buffer_add_char(json, ':');
			if (!cut(cutter, member))
				return false;
		}
		gale_buffer_add_char(json, '}');
	} else if (json_is_array(value)) {
		gale_buffer_add_char(json, '[');
		json_array_foreach(value, index, member) {
			gale_buffer_add_string(json, index ? "," : "");
			if (!cut(cutter, member))
				return false;
		}
		gale_buffer_add_char(json, ']');
	} else if (json_is_real(value)) { // jansson would write 0.1 as 0.10000000000000001
		gale_format_json(json, GALE_DOUBLE, &(double){ json_real_value(value) });
	} else {
		char text[GALE_SHOWN_MAX];
		gale_buffer_add(json, text, json_dumpb(value, text, sizeof text, JSON_ENCODE_ANY));
	}
	return true;
}

bool webhook_body_declare(gale_node *node, const char *json, enum webhook_markup markup,
			  struct webhook_body *body)
{
	json_error_t error;
	json_auto_t *root = json_loads(json, JSON_REJECT_DUPLICATES, &error);
	// jansson's own message quotes the text, which may hold a secret.
	if (!json_is_object(root))
		return gale_refuse(node, "body",
				   "body must be a map, such as {text: \"{dst} is down\"}");
	const bool slack_shaped = json_object_get(root, "text") ||
				  json_object_get(root, "blocks") ||
				  json_object_get(root, "attachments");
	if (markup == MARKUP_SLACK || (markup == MARKUP_AUTO && slack_shaped))
		body->escape = escape_for_slack;

	body->parts = gale_node_alloc(node, MAX_PARTS, sizeof *body->parts);
	struct body_cutter cutter = { node, body };
	const bool good = cut(&cutter, root);
	gale_buffer_add_char(&cutter.json, '\n');
	end_part(&cutter, NULL);
	gale_buffer_free(&cutter.json);
	return good;
}

bool webhook_body_prepare(gale_task *task, const struct webhook_body *body,
			  gale_template **templates)
{
	for (size_t i = 0; i + 1 < body->count; i++)
		if (!(templates[i] = gale_template_prepare(task, body->parts[i].source)))
			return false;
	return true;
}

bool webhook_body_write(const struct webhook_body *body, gale_template *const *templates,
			const void *row, gale_buffer *out)
{
	for (size_t i = 0; i < body->count; i++) {
		gale_buffer_add_string(out, body->parts[i].json);
		if (templates[i] && !gale_template_json(templates[i], row, body->escape, out))
			return false;
	}
	return true;
}
