import { recall, remember } from "../storage";
import { store } from "../store";
import { Icon } from "../ui/icon";

const NEXT = { system: "dark", dark: "light", light: "system" } as const;

const saved = recall("theme");
const theme = store<keyof typeof NEXT>(saved === "dark" || saved === "light" ? saved : "system");

export function applyTheme() {
  document.documentElement.dataset.theme = theme.get();
}

export function ThemeButton() {
  const current = theme.use();
  function cycle() {
    theme.set(NEXT[current]);
    remember("theme", NEXT[current]);
    applyTheme();
  }
  return (
    <button type="button" onClick={cycle}>
      <Icon name="theme" />
      Theme: {current}
    </button>
  );
}
