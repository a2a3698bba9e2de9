import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { signIn } from "../api.js";
import { useSubmit } from "../parts/action.js";
import { Field, Trouble } from "../parts/layout.js";

export function SignInPage(): VNode {
  const first = useRef<HTMLInputElement>(null);
  const { busy, error, onSubmit } = useSubmit(async (values) => {
    await signIn(values("name"), values("password"));
    location.reload();
  });
  useEffect(() => first.current!.focus(), []);
  return (
    <main class="sign-in">
      <form class="card" onSubmit={onSubmit}>
        <h1 class="brand">
          <img src="icon.svg" alt="" /> Linkwire
        </h1>
        <Field label="Name">
          <input ref={first} name="name" required autocomplete="username" autocapitalize="none" />
        </Field>
        <Field label="Password">
          <input name="password" type="password" required autocomplete="current-password" />
        </Field>
        <Trouble error={error} />
        <button class="primary" aria-disabled={busy}>
          Sign in
        </button>
      </form>
    </main>
  );
}
