// Where in the console the user is. It is all in the URL's fragment, so a page can be reloaded or passed on.
import { useEffect, useState } from "preact/hooks";
import { exchangeId, path } from "./api.js";

export interface Place {
  readonly steps: readonly string[];
  readonly query: URLSearchParams;
}

function here(): Place {
  const [, steps = "", query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash)!;
  try {
    return { steps: steps.split("/").map(decodeURIComponent), query: new URLSearchParams(query) };
  } catch {
    return { steps: [""], query: new URLSearchParams() };
  }
}

export function usePlace(): Place {
  const [place, setPlace] = useState(here);
  useEffect(() => {
    const update = (): void => setPlace(here());
    addEventListener("hashchange", update);
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  return place;
}

/** Adds no step to the history. An empty value is left out. */
export function setQuery(changes: Readonly<Record<string, string>>): void {
  const entries = Object.entries({ ...Object.fromEntries(here().query), ...changes }).filter(
    ([, value]) => value !== "",
  );
  const query = new URLSearchParams(entries).toString();
  history.replaceState(null, "", `${location.hash.split("?")[0] || "#/"}${query && "?"}${query}`);
  dispatchEvent(new Event("hashchange"));
}

export const toQueue = (vhost: string, name: string): string => path`#/queues/${vhost}/${name}`;
export const toExchange = (vhost: string, name: string): string =>
  path`#/routing?vhost=${vhost}&exchange=${exchangeId(name)}`;
export const toConnection = (name: string): string => path`#/connections/${name}`;
