import { useEffect, useRef, useState } from "preact/hooks";

const REFRESH_MS = 1000;

export interface Live<T> {
  /** The last answer, which stays while a newer one is awaited or fails. */
  readonly data: T | undefined;
  readonly error: Error | undefined;
  readonly refresh: () => void;
}

/** Loads now, when `key` changes, and again after each pause for as long as the page can be seen. */
export function useLive<T>(key: string, load: () => Promise<T>, pauseMs = REFRESH_MS): Live<T> {
  const [state, setState] = useState<{ data?: T | undefined; error?: Error }>({});
  const [round, setRound] = useState(0);
  const latest = useRef(load);
  latest.current = load;
  useEffect(() => {
    let wanted = true;
    let timer: number | undefined;
    const run = async (first: boolean): Promise<void> => {
      try {
        if (first || !document.hidden) {
          const data = await latest.current();
          if (wanted) setState({ data });
        }
      } catch (error) {
        if (wanted) setState(({ data }) => ({ data, error: error as Error }));
      }
      if (wanted) timer = window.setTimeout(() => void run(false), pauseMs);
    };
    void run(true);
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [key, round]);
  return { data: state.data, error: state.error, refresh: () => setRound((count) => count + 1) };
}
