// Names and bodies are other people's text. What would reorder or hide a part of it is written out, so that one
// queue cannot pass for another.
import { type ComponentChildren, options } from "preact";

const UNSEEN = /(?![\t\n\r])[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\u2060\ufeff]/gu;

/** With JSON's `\u` escapes. */
export function visible(text: string): string {
  return text.replace(UNSEEN, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function revealed(children: ComponentChildren): ComponentChildren {
  if (typeof children === "string") return visible(children);
  return Array.isArray(children) ? children.map(revealed) : children;
}

/** For all text that is rendered from now on, so that no page can forget it. Links and fields keep the real names. */
export function revealAllText(): void {
  options.vnode = ({ props }) => {
    if (props.children !== undefined) props.children = revealed(props.children);
  };
}
