# SPDX-License-Identifier: BSD-3-Clause
"""Parameters that are given, but that only components which are left out would use."""

OPTIONAL = """\
parameters: {file: [], copy: [], least: 1, name: x, typed: "-"}
spouts:
  typed: {type: lines, only_without: file, input: "${typed}"}
  stored: {type: lines, only_with: file, input: "${file}"}
bolts:
  out: {type: print, from: [typed, stored]}
  saved: {type: print, from: long, file: "$${least}${name}"}
  long: {type: filter, only_with: copy, from: [typed, stored], where: "length(text) > ${least}"}
"""


def test_one_of_a_bolt_gets_a_warning(gale):
    command = ("check", gale.topology(OPTIONAL), "--set=least=2", "--set=name=y")
    assert gale(*command).stderr.splitlines() == [
        'gale: parameter "least" has no effect: it is for "long", which is left out without "copy"',
        'gale: parameter "name" has no effect, and no file is written: it is for "saved", which is left out with its sources',
    ]
    assert gale(*command, "--set=copy=yes").stderr == ""


def test_one_of_a_spout_is_refused(gale):
    errors = gale("check", gale.topology(OPTIONAL), "--set=file=/dev/null", "--set=typed=-", status=2).stderr
    assert 'parameter "typed" has no effect: it is for "typed", which is left out when "file" is given' in errors
