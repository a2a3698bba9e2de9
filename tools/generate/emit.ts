// Turns the table of composites into interfaces, and straight-line functions that read and write them.
import type { Composite, Field, Module, Union } from "./composites.js";
import { FIELD_TYPES, type FieldCode } from "./field-types.js";

interface NamedField extends Field {
  readonly name: string;
  /** The quoted name that errors use. */
  readonly label: string;
  readonly code: FieldCode;
}

const quote = JSON.stringify;
const hex = (code: number): string => `0x${code.toString(16)}`;
const pascal = (name: string): string => name.replace(/(?:^|-)(\w)/g, (_, letter: string) => letter.toUpperCase());
const hasKind = ({ shape }: Composite): boolean => shape === "frame" || shape === "value";
const readType = ({ name, shape }: Composite): string => (shape === "error" ? "ErrorCondition" : pascal(name));
const initType = (composite: Composite): string =>
  readType(composite) + (composite.shape === "frame" || composite.shape === "section" ? "Init" : "");

function fieldsOf(composite: Composite): NamedField[] {
  return Object.entries(composite.fields).map(([name, declared]) => {
    const field = typeof declared === "string" ? { type: declared } : declared;
    const label = quote(`${composite.shape === "section" ? "message" : composite.name}.${name}`);
    return { ...field, name, label, code: FIELD_TYPES[field.type] };
  });
}

/** What a field reads as when it is absent. */
function fallback(field: NamedField): string | undefined {
  if (field.mandatory) return `read.missing(${field.label})`;
  if (field.type === "symbols") return "read.NO_SYMBOLS";
  return field.default === undefined ? undefined : quote(field.default);
}

/** The condition under which an optional field has to be written. */
function presence(field: NamedField): string {
  if (field.type === "symbols") return `write.hasSymbols(${field.name})`;
  const isGiven = `${field.name} !== undefined`;
  if (field.default === undefined || field.explicit) return isGiven;
  return `${isGiven} && ${field.name} !== ${quote(field.default)}`;
}

function emitTypes(composite: Composite): string[] {
  if (composite.shape === "error") return [];
  const fields = fieldsOf(composite);
  const kind = hasKind(composite)
    ? ["  /** The standard's name for it. */", `  readonly kind: ${quote(composite.name)};`]
    : [];
  const declare = (name: string, members: string[]): string[] => [
    `/** ${composite.doc} */`,
    `export interface ${name} {`,
    ...members,
    "}",
  ];
  const written = fields.flatMap(({ name, mandatory, code, doc }) => [
    ...(doc === undefined ? [] : [`  /** ${doc} */`]),
    mandatory ? `  readonly ${name}: ${code.type};` : `  readonly ${name}?: ${code.initType ?? code.type} | undefined;`,
  ]);
  if (composite.shape === "value") return declare(readType(composite), [...kind, ...written]);
  const read = fields.map(
    (field) => `  readonly ${field.name}: ${field.code.type}${fallback(field) ? "" : " | undefined"};`,
  );
  return [...declare(readType(composite), [...kind, ...read]), ...declare(initType(composite), written)];
}

function emitReader(composite: Composite): string[] {
  const { name, code, shape } = composite;
  const fields = fieldsOf(composite);
  const type = readType(composite);
  const constant = name.toUpperCase();
  const members = [
    ...(hasKind(composite) ? [`    kind: ${quote(name)},`] : []),
    ...fields.map((field, index) => {
      const value = `count > ${index} ? ${field.code.read(field.label)} : undefined`;
      const otherwise = fallback(field);
      return `    ${field.name}: ${otherwise ? `(${value}) ?? ${otherwise}` : value},`;
    }),
  ];
  const body = [
    `export function read${pascal(name)}Fields(reader: Reader): ${type} {`,
    "  const outerEnd = reader.end;",
    `  const count = reader.enterList(${quote(name)});`,
    ...(fields.length > 0 ? [`  const value: ${type} = {`, ...members, "  };"] : []),
    `  reader.leave(outerEnd, count - ${fields.length});`,
    `  return ${fields.length > 0 ? "value" : constant};`,
    "}",
  ];
  if (shape === "section") {
    const names = fields.map((field) => quote(field.name)).join(", ");
    return [`export const ${constant}_FIELDS = [${names}] as const;`, ...body, ...emitCopier(composite)];
  }
  return [
    ...(fields.length > 0 ? [] : [`export const ${constant}: ${type} = Object.freeze({ kind: ${quote(name)} });`]),
    `export function read${pascal(name)}(reader: Reader, name = ${quote(name)}): ${type} {`,
    "  const code = read.descriptor(reader, name, DESCRIPTORS);",
    `  if (code !== ${hex(code)}) throw read.unknownDescriptor(name, code);`,
    `  return read${pascal(name)}Fields(reader);`,
    "}",
    ...body,
  ];
}

/** A reader that stores the fields which have a value on a message, with no record in between. */
function emitCopier(composite: Composite): string[] {
  const fields = fieldsOf(composite);
  const hasTimes = fields.some((field) => field.type === "timestamp");
  const members = fields.map(({ name, type, code }) => `${name}?: ${type === "timestamp" ? "Time" : code.type}`);
  const target = `target: { ${members.join(" | undefined; ")} | undefined }`;
  const signature = hasTimes
    ? `<Time>(reader: Reader | undefined, ${target}, toTime: (timestamp: Typed<"timestamp">) => Time)`
    : `(reader: Reader | undefined, ${target})`;
  const defaults = fields.filter(fallback).map((field) => `  target.${field.name} = ${fallback(field)};`);
  return [
    `export function copy${pascal(composite.name)}Fields${signature}: void {`,
    ...defaults,
    "  if (reader === undefined) return;",
    "  const outerEnd = reader.end;",
    `  const count = reader.enterList(${quote(composite.name)});`,
    ...fields.map(({ name, type, code, label }, index) => {
      const store = `target.${name} = ${type === "timestamp" ? "toTime(value)" : "value"}`;
      return `  if (count > ${index}) { const value = ${code.read(label)}; if (value !== undefined) ${store}; }`;
    }),
    `  reader.leave(outerEnd, count - ${fields.length});`,
    "}",
  ];
}

function emitWriter(composite: Composite): string[] {
  const fields = fieldsOf(composite);
  const signature = `export function write${pascal(composite.name)}(writer: Writer`;
  const empty = `writer.u32(${hex(0x00530045 | (composite.code << 8))})`;
  if (fields.length === 0) return [`${signature}, _init?: ${initType(composite)}): void {`, `  ${empty};`, "}"];

  const least = fields.findLastIndex((field) => field.mandatory) + 1;
  const count = fields.reduce(
    (shorter, field, index) => (index < least ? shorter : `${presence(field)} ? ${index + 1}\n    : ${shorter}`),
    String(least),
  );
  const implied = fields.find((field) => field.implied);
  const otherwise = (field: NamedField): string => (field === implied ? " ?? implied" : " ?? undefined");
  return [
    `${signature}, init: ${initType(composite)}${implied ? `, implied?: ${implied.code.type}` : ""}): void {`,
    ...fields.map((field) => `  const ${field.name} = init.${field.name}${field.mandatory ? "" : otherwise(field)};`),
    `  const count: number = ${count};`,
    ...(least > 0 ? [] : [`  if (count === 0) return${composite.shape === "section" ? "" : ` ${empty}`};`]),
    `  const mark = beginComposite(writer, ${hex(composite.code)});`,
    ...fields.map((field, index) => {
      const write = field.code.write(field.name, field.label);
      if (field.mandatory) return `  ${write};`;
      // Some peers do not apply defaults to a null, so a default that was given is written if a later field is.
      const isGiven = field.type === "symbols" ? presence(field) : `${field.name} !== undefined`;
      const statement = `if (${isGiven}) ${write}; else writer.u8(0x40);`;
      return index < least ? `  ${statement}` : `  if (count > ${index}) { ${statement} }`;
    }),
    "  endCompound(writer, mark, 0xc0, count);",
    "}",
  ];
}

function emitUnion({ name, doc, members }: Union, module: Module): string[] {
  const composites = module.composites.filter((composite) => members.includes(composite.name));
  const label = name.replace(/\B[A-Z]/g, " $&").toLowerCase();
  const reader = [
    `/** ${doc} */`,
    `export type ${name} = ${composites.map(readType).join(" | ")};`,
    `export function read${name}(reader: Reader, name = ${quote(`the ${label}`)}): ${name} {`,
    "  const code = read.descriptor(reader, name, DESCRIPTORS);",
    "  switch (code) {",
    ...composites.map((each) => `    case ${hex(each.code)}: return read${pascal(each.name)}Fields(reader);`),
    "    default: throw read.unknownDescriptor(name, code);",
    "  }",
    "}",
  ];
  if (composites.some((composite) => composite.shape !== "value")) return reader;
  return [
    ...reader,
    `export function write${name}(writer: Writer, value: ${name}): void {`,
    "  switch (value.kind) {",
    ...composites.map((each) => `    case ${quote(each.name)}: return write${pascal(each.name)}(writer, value);`),
    `    default: write.choice((value as ${name}).kind, "kind", ${quote(members)});`,
    "  }",
    "}",
  ];
}

export function emitModule(module: Module): string {
  const { composites, unions } = module;
  const descriptors = composites
    .filter(({ shape }) => shape !== "section")
    .map(({ name, code }) => `  [${quote(`amqp:${name}:list`)}, ${hex(code)}],`);
  const body = [
    ...(descriptors.length > 0 ? ["const DESCRIPTORS = new Map([", ...descriptors, "]);"] : []),
    ...new Set(composites.flatMap(fieldsOf).flatMap((field) => field.code.constant ?? [])),
    ...composites.flatMap((each) => ["", ...emitTypes(each), ...emitReader(each), ...emitWriter(each)]),
    ...unions.flatMap((union) => ["", ...emitUnion(union, module)]),
  ].join("\n");
  return [
    "// Generated by `npm run generate` from tools/generate/composites.ts. Do not edit.",
    ...(body.includes("invalidField(") ? ['import { invalidField } from "../codec/faults.js";'] : []),
    'import * as read from "../codec/read-fields.js";',
    ...(body.includes("readRecord(") ? ['import { readRecord } from "../codec/read-value.js";'] : []),
    'import type { Reader } from "../codec/reader.js";',
    'import * as write from "../codec/write-fields.js";',
    'import { beginComposite, endCompound } from "../codec/write-primitives.js";',
    'import type { Writer } from "../codec/writer.js";',
    ...module.imports,
    "",
    body,
    "",
  ].join("\n");
}
