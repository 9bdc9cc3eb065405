import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { read, reasonOf } from "../api/client";
import { forgetTokens } from "../api/token";
import type { User } from "../api/types";
import { useReading } from "../state/reading";
import { signedInUser } from "../state/session";
import { useStore } from "../state/store";
import { Loaded } from "../ui/layout";
import { finishSignOn } from "./provider";
import { Shell } from "./Shell";
import { SignIn } from "./SignIn";

function Resume(): VNode {
  const reading = useReading<User>("whoami", { once: true });
  const { data, error } = reading;
  useEffect(() => {
    if (data) signedInUser.set(data);
    else if (error && !error.passing) signedInUser.set(null);
  }, [data, error]);
  return (
    <main class="gate">
      <Loaded reading={reading}>{() => null}</Loaded>
    </main>
  );
}

/** Gives why a sign-in at the provider has failed, if it has. */
async function arrive(): Promise<string> {
  try {
    if (await finishSignOn()) signedInUser.set((await read<User>("whoami")).data);
    return "";
  } catch (error) {
    forgetTokens();
    signedInUser.set(null);
    return reasonOf(error);
  }
}

export function App(): VNode | null {
  const user = useStore(signedInUser);
  const [failure, setFailure] = useState<string>();
  useEffect(() => void arrive().then(setFailure), []);
  if (failure === undefined) return null;
  if (user === undefined) return <Resume />;
  return user ? <Shell user={user} /> : <SignIn failure={failure} />;
}
