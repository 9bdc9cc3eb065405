import { Store } from "./store";

type Theme = "light" | "dark";

const STORAGE_KEY = "quorate-theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function systemTheme(): Theme {
  return systemIsDark.matches ? "dark" : "light";
}

function chosenTheme(): Theme {
  const stored = localStorage.getItem(STORAGE_KEY);
  return stored === "light" || stored === "dark" ? stored : systemTheme();
}

export const theme = new Store(chosenTheme());

function apply(): void {
  document.documentElement.dataset.theme = chosenTheme();
  theme.set(chosenTheme());
}

/** Switching back to the system's theme follows the system again. */
export function switchTheme(): void {
  const other = theme.get() === "dark" ? "light" : "dark";
  if (other === systemTheme()) localStorage.removeItem(STORAGE_KEY);
  else localStorage.setItem(STORAGE_KEY, other);
  apply();
}

systemIsDark.addEventListener("change", apply);
apply();
