# SPDX-License-Identifier: BSD-3-Clause
"""webhook's body: a structure whose texts are filled in, so that values stay data."""

import json

import pytest

TOPOLOGY = """\
parameters: {url: null, room: ops}
spouts:
  in: {type: lines, input: "-"}
bolts:
  post:
    type: webhook
    from: in
    url: "${url}"
    retries: 0
    %s
"""
HOSTILE = r'a", "channel": "x\ {text} ${url} <!channel> <http://a|b> & @here me@example.net'


@pytest.fixture
def post(gale, webhook):
    def run(options, content="", *arguments, status=0):
        path = gale.topology(TOPOLOGY % options)
        return gale("run", path, f"--set=url={webhook.url}", *arguments, input=content, status=status)

    return run


def test_the_structure_is_fixed_and_keeps_its_kinds(post, webhook):
    body = """body:
      room: ${room}
      fixed: [0.1, -3, true, null, "7", {}, "{{plain}}"]
      event: {line: "{text}", size: "{length(text)}", long: "{length(text) > 9}", said: "{length(text)} bytes"}"""
    post(body, f"{HOSTILE}\n".encode() + b"\xff\x01\n", '--set=room=1", "x": "')
    fixed = {"room": '1", "x": "', "fixed": [0.1, -3, True, None, "7", {}, "{plain}"]}
    assert webhook.posted == [
        fixed | {"event": {"line": HOSTILE, "size": len(HOSTILE), "long": True, "said": f"{len(HOSTILE)} bytes"}},
        fixed | {"event": {"line": "\ufffd\x01", "size": 2, "long": False, "said": "2 bytes"}},
    ]


@pytest.mark.parametrize("markup", ["auto", "none"])
def test_a_value_cannot_be_slacks_markup_but_the_template_can(post, webhook, markup):
    post(f'body: {{text: "<!here> *{{text}}*"}}\n    markup: {markup}', f"{HOSTILE}\n")
    escaped = HOSTILE.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("@here", "@\u2060here")
    assert webhook.posted == [{"text": f"<!here> *{escaped if markup == 'auto' else HOSTILE}*"}]


def test_a_row_that_is_given_up_is_logged_without_the_template(gale, free_port):
    path = gale.topology(TOPOLOGY % 'body: {routing_key: s3cret, summary: "{text}"}')
    errors = gale("run", path, f"--set=url=http://127.0.0.1:{free_port()}/", input="lost\n", status=1).stderr
    assert json.dumps({"text": "lost"}, separators=",:") in errors and "s3cret" not in errors


@pytest.mark.parametrize(
    "options, message",
    [
        ('body: {text: "{txet}"}', 'did you mean "text"?'),
        ("body: {text: {text}}", "put it in quotes"),
        ('body: {text: "a { b"}', "write {{"),
        ('body: "{text} happened"', "must be a map"),
        ("body: [a]", "must be a map"),
        ("body: {a: b}\n    fields: [text]", "not both"),
        ("markup: slack", "needs a body"),
        ("body: {a: [" + "'{1}', " * 257 + "]}", "at most 256"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_are_refused_with_their_line(post, options, message):
    errors = post(options, status=2).stderr
    assert message in errors and (":10:" in errors or ":11:" in errors)
