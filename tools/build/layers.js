// The lint rule that keeps the architecture: each folder of src/ builds only on the folders before it.
import { isBuiltin } from "node:module";
import { dirname, relative, resolve, sep } from "node:path";

const SOURCE = resolve(import.meta.dirname, "../../src");
const CONFORMANCE = resolve(SOURCE, "../conformance") + sep;

const LAYERS = [
  "errors",
  "platform",
  "codec",
  "message",
  "link",
  "engine",
  "sasl",
  "transport",
  "client",
  "nodes",
  "store",
  "peer",
  "amqp091",
  "broker",
  "console",
  "cli",
];

/** Earlier layers that a layer must not know all the same. */
const STRANGERS = {
  nodes: ["engine", "sasl", "transport", "client"],
  amqp091: ["engine"],
};

/** These are users of the library, so they may also import its entry points. */
const APPLICATIONS = ["console", "cli"];

/** These run in a browser too, and reach Node only through `#platform`, `#dial` and `#listener`. */
export const PORTABLE = ["errors", "codec", "message", "link", "engine", "sasl", "client", "nodes", "peer"];

const ALIASES = { "#platform": "platform", "#dial": "transport", "#listener": "transport", linkwire: "index.js" };

/** The folder, or the entry point, directly under src/ that holds a file. */
function layerOf(file) {
  return relative(SOURCE, file).split(sep)[0];
}

function objection(file, specifier) {
  const layer = layerOf(file);
  if (isBuiltin(specifier) && PORTABLE.includes(layer)) {
    return `${layer}/ also runs in a browser: reach ${specifier} through #platform or #dial.`;
  }
  const target = specifier.startsWith(".")
    ? layerOf(resolve(dirname(file), specifier))
    : ALIASES[specifier.split("/")[0]];
  if (target === undefined || target === layer) return undefined;
  if (target === "..") {
    const runsConformance = layer === "cli" && resolve(dirname(file), specifier).startsWith(CONFORMANCE);
    return runsConformance ? undefined : "Source imports nothing from outside src/.";
  }
  if (target.endsWith(".js")) {
    return APPLICATIONS.includes(layer) ? undefined : `${layer}/ must not import an entry point.`;
  }
  if (STRANGERS[layer]?.includes(target)) return `${layer}/ must not know ${target}/.`;
  const earlier = LAYERS.slice(0, LAYERS.indexOf(layer));
  return earlier.includes(target)
    ? undefined
    : `${layer}/ imports only from earlier layers, and ${target}/ is not one.`;
}

export const layers = {
  meta: { type: "problem", schema: [] },
  create(context) {
    const check = ({ source }) => {
      const message = typeof source?.value === "string" && objection(context.filename, source.value);
      if (message) context.report({ node: source, message });
    };
    return {
      Program(node) {
        const layer = layerOf(context.filename);
        if (!LAYERS.includes(layer)) context.report({ node, message: `Give ${layer}/ a place in the list of layers.` });
      },
      "ImportDeclaration, ImportExpression, TSImportType, ExportNamedDeclaration, ExportAllDeclaration": check,
    };
  },
};
