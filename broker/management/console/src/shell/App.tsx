import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import type { User } from "../api/types";
import { useReading } from "../state/reading";
import { signedInUser } from "../state/session";
import { useStore } from "../state/store";
import { Loaded } from "../ui/layout";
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

export function App(): VNode {
  const user = useStore(signedInUser);
  if (user === undefined) return <Resume />;
  return user ? <Shell user={user} /> : <SignIn />;
}
