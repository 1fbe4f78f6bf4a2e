import { expect, it } from "vitest";
import { parseExact } from "../../src/chat/exact-json.js";
import { compileTemplate } from "../../src/chat/jinja/compile.js";

const json = parseExact('{"b": 1234567890123456789, "2": 1.0, "1": null}');

// Each text is what jinja2 3.1 renders, with the settings and the `tojson` of transformers.
it.each([
  [`{{ "'" | safe + '<"' + '&' | safe }} {{ '<' | safe ~ '>' }} {{ "'" | e }}`, "'&lt;&#34;& <> &#39;"],
  [
    "{% set a = 0 %}{% for i in [1, 2] %}{% if i == 1 %}{% set a = 5 %}{% set b = 6 %}{% endif %}{{ a }}{{ b }};{% endfor %}{{ a }}",
    "56;0;0",
  ],
  ["{{ {'a': [none, true, \"it's\", '\"\\n', 1.5]} | string }}", "{'a': [None, True, \"it's\", '\"\\n', 1.5]}"],
  ["{% set q = ['a'] %}{% set _ = q.append('b') %}{{ q.pop(0) }}{{ q | join }}", "ab"],
  ["{{ none | selectattr('type', 'equalto', 'x') | list | length }}", "0"],
  [
    "{% set m = {512: 'b', 0: 'a'} %}{% for k, v in m | dictsort %}{{ k + 1 }}{{ v }}{% endfor %}{{ m[512] }}",
    "1a513bb",
  ],
  [
    "{% set m = {'string': 'str'} %}{{ m[absent] is defined }} {{ m[['string']] is defined }} {{ m[none] is defined }}",
    "False False False",
  ],
  [
    "{% for x in absent %}x{% endfor %}{{ absent | items | list }}{{ absent | length }}{{ absent | trim }}{{ 'a' in absent }}",
    "[]0False",
  ],
  [
    "{{ none }} {{ true }} {{ [1, 'a'] }} {{ (1, 2) }} {{ 'a' ~ none ~ false }} {{ 2.0 }}",
    "None True [1, 'a'] (1, 2) aNoneFalse 2.0",
  ],
  [
    "{{ json }} {{ json | tojson }} {{ json | tojson(sort_keys=true, separators=(',', ':')) }}",
    '{\'b\': 1234567890123456789, \'2\': 1.0, \'1\': None} {"b": 1234567890123456789, "2": 1.0, "1": null} {"1":null,"2":1.0,"b":1234567890123456789}',
  ],
  ["{{ {'é': [], 'b': [{}]} | tojson(indent=2, ensure_ascii=true) }}", '{\n  "\\u00e9": [],\n  "b": [\n    {}\n  ]\n}'],
  [
    "{{ [1, [2]] == [1, [2]] }} {{ {'a': 1} != {'a': 1} }} {{ '1' == 1 }} {{ [1] in [[1]] }} {{ none == absent }}",
    "True False False True False",
  ],
  [
    "{{ ['a', 'B', 'A'] | unique | map('upper') | join('-') }} {{ [3, 1, 2] | max }}{{ [3, 1, 2] | min }}{{ [3, 1, 2] | sum }}",
    "A-B 316",
  ],
  [
    "{{ [{'a': {'b': 1}}, {'a': {'b': 2}}] | rejectattr('a.b', 'in', [1]) | map(attribute='a.b') | list }} {{ [0, 1] | select | list }}",
    "[2] [1]",
  ],
  [
    "{{ '..a.'.strip('.') }}{{ ', '.join(['b', 'c']) }} {{ '{}{x}{{'.format(1, x=2) }} {{ '-' * 3 }} {{ '🌿' | length }}",
    "ab, c 12{ --- 1",
  ],
  [
    "{{ false is sameas false }} {{ 0 is sameas false }} {{ {} is iterable }} {{ '' | default('d', true) }} {{ dict([('a', 1)]) }}",
    "True False True d {'a': 1}",
  ],
  ["{% set m = {'items': 1, 'get': 2} %}{{ m.items() | list | length }}{{ m['items'] }}{{ m.get('x', 3) }}", "213"],
  ["{{ range(1, 7, 2) | list }} {{ 'a\\nb' | indent(2, first=true) }}", "[1, 3, 5]   a\n  b"],
])("renders as jinja2 does: %s", (source, text) => {
  expect(compileTemplate(source)({ json })).toBe(text);
});

it("refuses a huge range, and lets no variable replace a constant", () => {
  expect(() => compileTemplate("{{ range(1000000000) | length }}")({})).toThrow(/range of more than 100000/);
  expect(compileTemplate("{{ true }}")({ true: "no" })).toBe("True");
});
