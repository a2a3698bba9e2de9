// Random selectors, each with a naive evaluator of its own, and messages for filters to read.
import fc from "fast-check";

/** A Filterable over plain objects. */
export function filterable(properties = {}, fields = {}, annotations = {}, origin?) {
  const from = (record) => (name) => (Object.hasOwn(record, name) ? record[name] : undefined);
  return {
    field: from(fields),
    property: from(properties),
    propertyNames: () => Object.keys(properties),
    annotation: from(annotations),
    origin,
  };
}

// In the evaluators, null is NULL and unknown, a bigint is an integer and a number is a double.
const isNumber = (value) => typeof value === "number" || typeof value === "bigint";
const not = (a) => (typeof a === "boolean" ? !a : null);
const and = (a, b) => (a === false || b === false ? false : a === true && b === true ? true : null);
const or = (a, b) => not(and(not(a), not(b)));

function compare(operator, a, b) {
  if (a === null || b === null) return null;
  if (isNumber(a) && isNumber(b)) [a, b] = typeof a === typeof b ? [a, b] : [Number(a), Number(b)];
  else if (typeof a !== typeof b || !["=", "<>"].includes(operator)) return false;
  return { "=": a === b, "<>": a !== b, "<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b }[operator];
}

function calculate(operator, a, b) {
  if (!isNumber(a) || !isNumber(b)) return null;
  if (typeof a !== typeof b) [a, b] = [Number(a), Number(b)];
  if (operator === "/") return b === 0n ? null : a / b;
  return operator === "+" ? a + b : operator === "-" ? a - b : a * b;
}

/** By backtracking over arrays of characters, with "!" as the escape. */
export function naiveLike([first, ...pattern], text) {
  if (first === undefined) return text.length === 0;
  if (first === "%")
    return naiveLike(pattern, text) || (text.length > 0 && naiveLike([first, ...pattern], text.slice(1)));
  const wanted = first === "!" ? pattern.shift() : first === "_" ? text[0] : first;
  return text.length > 0 && text[0] === wanted && naiveLike(pattern, text.slice(1));
}

const [OR, AND, NOT, PREDICATE, SUM, PRODUCT, SIGN, ATOM] = [0, 1, 2, 3, 4, 5, 6, 7];
const node = (level, text, value) => ({ level, text, value });
/** With parentheses only where precedence needs them. */
const at = (level, operand) => (operand.level < level ? `(${operand.text})` : operand.text);
const name = (...names) => fc.constantFrom(...names).map((text) => node(ATOM, text, (row) => row[text] ?? null));
const constant = (text, value) => node(ATOM, text, () => value);
const quoted = (text) => `'${text.replaceAll("'", "''")}'`;
const combine = (parts, make) => fc.tuple(...parts).map((values) => make(...values));
const sometimesNot = (negated) => (negated ? "NOT " : "");

const texts = fc.constantFrom("", "a", "ab", "Ab", "a.b", "aab", "a%", "a_b", "it's", "é", "a\nb");
const integers = fc.bigInt(-4n, 9n);
const doubles = fc.integer({ min: -8, max: 18 }).map((halves) => halves / 2);
const patterns = fc
  .array(fc.constantFrom("%", "%", "_", "a", "a", "b", ".", "!%", "!_"), { maxLength: 4 })
  .map((parts) => parts.join(""));

/** Application properties. Each name has one type, and any may be missing. */
export const rows = fc.record(
  { i: integers, j: integers, d: doubles, s: texts, t: texts, b: fc.boolean(), c: fc.boolean() },
  { requiredKeys: [] },
);

/**
 * Only a `loose` selector does what Artemis gets wrong: mixing types, dividing integers, comparing a negative zero, and
 * having NULL on the right of `=` or `<>`.
 */
export function selectors({ loose }) {
  const names = (...fitting) => name(...fitting, ...fitting, ...(loose ? ["i", "s", "b"] : []));
  const string = texts.map((text) => constant(quoted(text), text));
  const binary = (operator, a, b) => {
    const level = "+-".includes(operator) ? SUM : PRODUCT;
    const text = `${at(level, a)} ${operator} ${at(level + 1, b)}`;
    return node(level, text, (row) => calculate(operator, a.value(row), b.value(row)));
  };
  const comparison = (operator, a, b) =>
    node(PREDICATE, `${at(SUM, a)} ${operator} ${at(SUM, b)}`, (row) => compare(operator, a.value(row), b.value(row)));
  const junction = (level, word, join) => (a, b) =>
    node(level, `${at(level, a)} ${word} ${at(level, b)}`, (row) => join(a.value(row), b.value(row)));
  const equality = (left, right, literal) =>
    combine([fc.constantFrom("=", "<>"), left, loose ? fc.oneof(right, literal) : literal], comparison);
  const unsignedZero = (a) => (loose ? a : binary("+", a, constant("0", 0n)));
  const numeral = fc.oneof(
    integers.map((value) => constant(String(value), value)),
    doubles.map((value) => constant(value.toFixed(1), value)),
  );

  const { number } = fc.letrec((tie) => ({
    number: fc.oneof(
      { maxDepth: 3, depthSize: "small" },
      { weight: 3, arbitrary: names("i", "j", "d") },
      { weight: 2, arbitrary: numeral },
      combine([fc.constantFrom("+", "-"), tie("number"), tie("number")], binary),
      combine([fc.constantFrom("*", loose ? "/" : "*"), tie("number"), tie("number")], binary).map(unsignedZero),
      tie("number").map((a) => binary("/", a, constant("2.0", 2))),
      names("i", "d")
        .map((a) => node(SIGN, `-${a.text}`, (row) => (isNumber(a.value(row)) ? -a.value(row) : null)))
        .map(unsignedZero),
    ),
  }));
  const predicate = fc.oneof(
    combine([fc.constantFrom("<", "<=", ">", ">="), number, number], comparison),
    equality(number, number, numeral),
    equality(names("s", "t"), names("t"), string),
    equality(
      names("b"),
      names("c"),
      fc.boolean().map((value) => constant(String(value), value)),
    ),
    names("b", "c"),
    combine([name("i", "s", "b"), fc.boolean()], (a, negated) =>
      node(PREDICATE, `${a.text} IS ${sometimesNot(negated)}NULL`, (row) => (a.value(row) === null) !== negated),
    ),
    combine([number, fc.boolean(), number, number], (a, negated, low, high) => {
      const text = `${at(SUM, a)} ${sometimesNot(negated)}BETWEEN ${at(SUM, low)} AND ${at(SUM, high)}`;
      const [first, second] = [comparison(negated ? "<" : ">=", a, low), comparison(negated ? ">" : "<=", a, high)];
      return node(PREDICATE, text, (row) => (negated ? or : and)(first.value(row), second.value(row)));
    }),
    combine([names("s", "t"), fc.boolean(), fc.array(texts, { minLength: 1, maxLength: 5 })], (a, negated, choices) =>
      node(PREDICATE, `${a.text} ${sometimesNot(negated)}IN (${choices.map(quoted).join(", ")})`, (row) =>
        a.value(row) === null ? null : choices.includes(a.value(row)) !== negated,
      ),
    ),
    combine([names("s", "t"), fc.boolean(), patterns], (a, negated, pattern) =>
      node(PREDICATE, `${a.text} ${sometimesNot(negated)}LIKE ${quoted(pattern)} ESCAPE '!'`, (row) => {
        const text = a.value(row);
        return text === null ? null : (typeof text === "string" && naiveLike([...pattern], [...text])) !== negated;
      }),
    ),
  );
  return fc.letrec((tie) => ({
    condition: fc.oneof(
      { maxDepth: 3, depthSize: "medium" },
      { weight: 2, arbitrary: predicate },
      combine([tie("condition"), tie("condition")], junction(AND, "AND", and)),
      combine([tie("condition"), tie("condition")], junction(OR, "or", or)),
      // Artemis binds NOT more tightly than a comparison.
      tie("condition").map((a) => node(NOT, `NOT ${at(loose ? NOT : ATOM, a)}`, (row) => not(a.value(row)))),
    ),
  })).condition;
}
