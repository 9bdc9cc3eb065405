import { Fragment, type VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { ApiError, read, reasonOf, submit } from "../api/client";
import { forgetTokens } from "../api/token";
import type { Named, User } from "../api/types";
import { href, place } from "../state/location";
import { paused, useReading } from "../state/reading";
import { hasRole, revision, showSignIn, signedInUser } from "../state/session";
import { useStore } from "../state/store";
import { switchTheme, theme } from "../state/theme";
import { closeDialog, Overlays, toast } from "../ui/dialogs";
import { Icon } from "../ui/Icon";
import { Empty, Heading } from "../ui/layout";
import { LiveSwitch, StaleNotice } from "./Freshness";
import { type Section, SECTIONS } from "./sections";

const USER_CHECK_MS = 2000;

async function signOut(): Promise<void> {
  try {
    if (!forgetTokens()) await submit("DELETE", "session");
    signedInUser.set(null);
  } catch (error) {
    // A node without a majority fails, but clears the cookie. Being refused here then leads to the sign-in form.
    await read("whoami").catch(() => undefined);
    if (signedInUser.get()) toast(`Still signed in. ${reasonOf(error)}`);
  }
}

/** Follows the user's tags and the end of the login, whoever changes them and on whatever view. */
function useCurrentUser(path: string): void {
  const changes = useStore(revision);
  useEffect(() => {
    let wanted = true;
    const check = async (): Promise<void> => {
      try {
        const { data } = await read<User>("whoami");
        if (wanted && JSON.stringify(data) !== JSON.stringify(signedInUser.get())) signedInUser.set(data);
      } catch (error) {
        if (wanted && error instanceof ApiError && error.status === 401) showSignIn();
      }
    };
    void check();
    const timer = window.setInterval(() => document.hidden || paused.get() || void check(), USER_CHECK_MS);
    return () => {
      wanted = false;
      clearInterval(timer);
    };
  }, [path, changes]);
}

function focusSearchOnSlash(event: KeyboardEvent): void {
  if (event.key !== "/" || (event.target as Element).closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  document.querySelector<HTMLElement>("input[type=search]")?.focus();
}

function decodePath(path: string): string[] | undefined {
  try {
    return path.split("/").map(decodeURIComponent);
  } catch {
    return undefined;
  }
}

function View({ section, segments }: { section?: Section; segments: string[] }): VNode {
  if (!section) {
    return (
      <>
        <Heading title="No such page" />
        <Empty icon="search" title="This address names nothing">
          Check the link, or start from the <a href={href("")}>overview</a>.
        </Empty>
      </>
    );
  }
  if (hasRole(section.role ?? "management")) return section.view(segments);
  return (
    <>
      <Heading title={section.title} />
      <Empty icon="permission" title="Not for this user">
        This page needs the tag “{section.role}”. Ask an administrator, or sign in as one.
      </Empty>
    </>
  );
}

function Menu({ current, open }: { current?: Section; open: boolean }): VNode {
  const offered = SECTIONS.filter(({ role }) => hasRole(role ?? "management"));
  return (
    <nav id="menu" class={`menu ${open ? "open" : ""}`} aria-label="Main">
      {offered.map((section, position) => (
        <Fragment key={section.path}>
          {section.group !== offered[position - 1]?.group && <span class="group">{section.group}</span>}
          <a href={href(section.path)} aria-current={section === current ? "page" : undefined}>
            <Icon name={section.icon} />
            {section.title}
          </a>
        </Fragment>
      ))}
      <a class="licenses" href="console/licenses.txt">
        Licences
      </a>
    </nav>
  );
}

export function Shell({ user }: { user: User }): VNode {
  const { path } = useStore(place);
  const [first, ...segments] = decodePath(path) ?? [];
  const section = SECTIONS.find((candidate) => candidate.path === first);
  const cluster = useReading<Named>("cluster-name", { once: true }).data;
  useCurrentUser(path);
  const otherTheme = useStore(theme) === "dark" ? "light" : "dark";
  const [menuOpen, setMenuOpen] = useState(false);
  const main = useRef<HTMLElement>(null);

  useEffect(() => {
    addEventListener("keydown", focusSearchOnSlash);
    return () => removeEventListener("keydown", focusSearchOnSlash);
  }, []);

  useLayoutEffect(() => {
    setMenuOpen(false);
    if (!document.activeElement?.closest(".tabs")) main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
    return closeDialog;
  }, [path]);

  return (
    <div class="shell">
      <button class="skip" onClick={() => main.current?.focus()}>
        Skip to the content
      </button>
      <header class="masthead">
        <button
          class="quiet menu-switch"
          aria-label="Menu"
          aria-controls="menu"
          aria-expanded={menuOpen}
          onClick={() => setMenuOpen(!menuOpen)}
        >
          <Icon name="menu" />
        </button>
        <a class="brand" href={href("")}>
          <img src="console/icon.svg" alt="" width={26} height={26} />
          Quorate
        </a>
        <span class="cluster minor">{cluster?.name}</span>
        <div class="actions">
          <LiveSwitch />
          <button class="quiet" aria-label={`Use the ${otherTheme} theme`} title="Switch theme" onClick={switchTheme}>
            <Icon name="theme" />
          </button>
          <span class="who minor">
            <Icon name="user" />
            {user.name}
          </span>
          <button class="quiet" aria-label="Sign out" title="Sign out" onClick={() => void signOut()}>
            <Icon name="leave" />
          </button>
        </div>
      </header>
      <Menu current={section} open={menuOpen} />
      <main ref={main} tabIndex={-1}>
        <StaleNotice />
        <View key={first} section={section} segments={segments} />
      </main>
      <Overlays />
    </div>
  );
}
