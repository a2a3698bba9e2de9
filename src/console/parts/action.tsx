import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Trouble, announce } from "./layout.js";

/** A form's field, by name. A box that is not ticked is "". */
export type Values = (name: string) => string;

export function useSubmit(act: (values: Values) => Promise<void>): {
  busy: boolean;
  error: Error | undefined;
  onSubmit: (event: Event) => void;
} {
  const [state, setState] = useState<{ busy?: true; error?: Error }>({});
  const onSubmit = (event: Event): void => {
    event.preventDefault();
    if (state.busy) return;
    const form = new FormData(event.currentTarget as HTMLFormElement);
    setState({ busy: true });
    act((name) => (form.get(name) as string | null) ?? "").then(
      () => setState({}),
      (error: Error) => setState({ error }),
    );
  };
  return { busy: state.busy === true, error: state.error, onSubmit };
}

interface Props {
  /** On the button that opens the dialog, and on the one that confirms it unless there is a `verb`. */
  readonly label: string;
  readonly verb?: string;
  readonly title: string;
  readonly kind?: "primary" | "danger";
  /** Resolves to what to tell the user. */
  readonly act: (values: Values) => Promise<string>;
  readonly children: ComponentChildren;
}

/** A button that asks before it acts. Where there is nothing to fill in, the focus starts on Cancel. */
export function Action(props: Props): VNode {
  const [open, setOpen] = useState(false);
  return (
    <>
      <button type="button" class={props.kind} aria-haspopup="dialog" onClick={() => setOpen(true)}>
        {props.label}
      </button>
      {open && <Dialog {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

function Dialog({ label, verb = label, title, kind, act, children, onClose }: Props & { onClose: () => void }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  const { busy, error, onSubmit } = useSubmit(async (values) => {
    const done = await act(values).catch((failure: Error) => {
      // It may have been closed while it was busy.
      if (!dialog.current?.open) announce(failure.message);
      throw failure;
    });
    dialog.current?.close();
    announce(done);
  });
  useLayoutEffect(() => dialog.current!.showModal(), []);
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={onClose}>
      <form onSubmit={onSubmit}>
        <h2 id={id}>{title}</h2>
        {children}
        <Trouble error={error} />
        <div class="actions">
          <button type="button" onClick={() => dialog.current!.close()}>
            Cancel
          </button>
          <button class={kind === "danger" ? "primary danger" : "primary"} aria-disabled={busy}>
            {verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}
