const SPECIAL = /[\\^$.*+?()[\]{}|]/;

/**
 * Compiles a LIKE pattern, or gives undefined if it ends in its escape character.
 *
 * The parts between the `%` signs have fixed lengths, so the first place where each fits is always the best one. Nothing
 * is tried again, and a match takes at most the pattern's length times the text's.
 */
export function compileLike(pattern: string, escape: string | undefined): ((text: string) => boolean) | undefined {
  const sources: string[] = [];
  let source = "";
  let isEscaped = false;
  for (const character of pattern) {
    if (!isEscaped && character === escape) {
      isEscaped = true;
      continue;
    }
    if (isEscaped || (character !== "%" && character !== "_")) {
      source += SPECIAL.test(character) ? `\\${character}` : character;
    } else if (character === "_") {
      source += ".";
    } else {
      sources.push(source);
      source = "";
    }
    isEscaped = false;
  }
  if (isEscaped) return undefined;
  sources.push(source && `${source}$`);
  if (pattern === "") return (text) => text === "";

  const parts = sources.flatMap((part, index) => (part === "" ? [] : [new RegExp(part, index === 0 ? "suy" : "sug")]));
  return (text) => {
    let position = 0;
    for (const part of parts) {
      part.lastIndex = position;
      if (!part.test(text)) return false;
      position = part.lastIndex;
    }
    return true;
  };
}
