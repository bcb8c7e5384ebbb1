import { useEffect } from "preact/hooks";
import { outage } from "../api/live";
import { session, signOut, useCan } from "../api/session";
import { href, route } from "../router";
import { Icon, type IconName } from "../ui/icon";
import { openJump } from "./jump";
import { ThemeButton } from "./theme";
import { ZonePicker } from "./zone";

type Entry = [section: string, label: string, icon: IconName];

const WORK: Entry[] = [
  ["", "Overview", "overview"],
  ["lineage", "Lineage", "lineage"],
  ["dags", "DAGs", "dag"],
  ["runs", "Runs", "run"],
  ["waits", "Waits", "wait"],
  ["backfills", "Backfills", "backfill"],
  ["audit", "Audit trail", "clock"],
];
const DATA: Entry[] = [
  ["datasets", "Datasets", "dataset"],
  ["events", "Events", "event"],
  ["dead-letters", "Dead letters", "letter"],
];
const POOLS: Entry = ["pools", "Pools", "pool"];
const SECRETS: Entry[] = [
  ["variables", "Variables", "variable"],
  ["connections", "Connections", "connection"],
];

export function Sidebar() {
  const open = route.use().path[0] ?? "";
  const groups = [WORK, DATA, useCan("admin") ? [POOLS, ...SECRETS] : [POOLS]];
  const away = outage.use();
  const who = session.use();
  // On a phone the links are one row, of which only a few fit.
  useEffect(() => {
    const link = document.querySelector<HTMLElement>("[aria-current=page]");
    link?.closest("nav")?.scrollTo(link.offsetLeft - innerWidth / 3, 0);
  }, [open]);
  return (
    <aside class="sidebar">
      <div class="brand">
        <img src="assets/icon.svg" alt="" width="22" height="22" />
        <strong>Pitot</strong>
        <span class={away ? "pulse bad" : "pulse good"}>{away ? "offline" : "live"}</span>
      </div>
      <button type="button" class="jump-button" onClick={openJump}>
        <Icon name="search" />
        Jump to… <kbd>/</kbd>
      </button>
      <nav aria-label="Main">
        {groups.map((entries, index) => (
          <div key={index}>
            {entries.map(([section, label, icon]) => (
              <a key={section} href={href([section])} aria-current={section === open && "page"}>
                <Icon name={icon} />
                {label}
              </a>
            ))}
          </div>
        ))}
        <div class="account">
          <ZonePicker />
          <ThemeButton />
          <button type="button" title={`Signed in as ${who?.holder ?? who?.name}`} onClick={signOut}>
            <Icon name="out" />
            Sign out
          </button>
        </div>
      </nav>
    </aside>
  );
}
