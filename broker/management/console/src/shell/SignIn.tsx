import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { submit } from "../api/client";
import type { User } from "../api/types";
import { useReading } from "../state/reading";
import { signedInUser } from "../state/session";
import { type Entries, Form, TextField } from "../ui/forms";
import { Notice } from "../ui/layout";
import { goToProvider } from "./provider";

async function signIn(entries: Entries): Promise<void> {
  const credentials = { username: entries.text("username"), password: entries.text("password") };
  signedInUser.set(await submit<User>("POST", "session", credentials));
}

export function SignIn({ failure }: { failure: string }): VNode {
  const hasProvider = useReading<{ oauth_enabled: boolean }>("auth", { once: true }).data?.oauth_enabled;
  const panel = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    document.title = "Sign in · Quorate";
    panel.current?.querySelector("input")?.focus();
  }, []);
  return (
    <main class="gate">
      <div class="card" ref={panel}>
        <img src="console/icon.svg" alt="" width={44} height={44} />
        <h1>Sign in to Quorate</h1>
        {failure && <Notice tone="bad">{failure}</Notice>}
        {hasProvider && <Form action="Use single sign-on" onSubmit={goToProvider} />}
        <p class="muted">{hasProvider ? "Or with" : "With"} your username for the broker</p>
        <Form action="Sign in" onSubmit={signIn}>
          <TextField label="Username" name="username" autoComplete="username" required />
          <TextField label="Password" name="password" type="password" autoComplete="current-password" required />
        </Form>
      </div>
    </main>
  );
}
