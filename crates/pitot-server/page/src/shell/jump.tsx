import { useLayoutEffect, useState } from "preact/hooks";
import { useQuery } from "../api/query";
import { dags, datasets, problems } from "../api/reads";
import { count } from "../format";
import { go, to } from "../router";
import { closeDialog, Dialog, openDialog } from "../ui/dialog";
import { Icon } from "../ui/icon";
import { Empty, Loaded } from "../ui/layout";

const OF_EACH = 8;

async function find(q: string) {
  const query = { q: q || undefined, limit: OF_EACH };
  const [foundDags, foundDatasets] = await Promise.all([dags(query), datasets(query)]);
  const hits = [
    ...foundDags.items.map(({ dag }) => ({ kind: "dag" as const, name: dag, href: to.dag(dag) })),
    ...foundDatasets.items.map(({ dataset }) => ({
      kind: "dataset" as const,
      name: dataset,
      href: to.dataset(dataset),
    })),
  ];
  // The server has put the best of each kind first. This ranks the two kinds together.
  const closeness = ({ name }: { name: string }) => {
    const [own, typed] = [name.toLowerCase(), q.toLowerCase()];
    return Number(name === q) + Number(own === typed) + Number(own.startsWith(typed));
  };
  // A DAG whose file has never been valid is in no listing.
  const errors = hits.length === 0 && q ? (await problems()).items.filter(({ severity }) => severity === "error") : [];
  const brokenFiles = new Set(errors.map(({ file }) => file)).size;
  return { q, hits: hits.sort((a, b) => closeness(b) - closeness(a)), brokenFiles };
}

function Jump() {
  const [text, setText] = useState("");
  const [chosen, setChosen] = useState(0);
  const [entered, setEntered] = useState(false);
  const found = useQuery(find, text.trim());
  const hits = found.data?.hits ?? [];
  // Enter may come before the answer for what was typed, and must not open a hit of an earlier one.
  const unlisted = found.data?.brokenFiles ? to.dag(found.data.q) : undefined;
  const target = entered && found.data?.q === text.trim() ? (hits[chosen]?.href ?? unlisted) : undefined;
  useLayoutEffect(() => {
    if (!target) return;
    closeDialog();
    go(target);
  }, [target]);

  function press(event: KeyboardEvent) {
    const step = { ArrowDown: 1, ArrowUp: hits.length - 1 }[event.key];
    if (event.key === "Enter") setEntered(true);
    else if (step !== undefined && hits.length > 0) setChosen((chosen + step) % hits.length);
    else return;
    event.preventDefault();
  }
  function type(typed: string) {
    setText(typed);
    setChosen(0);
    setEntered(false);
  }
  return (
    <Dialog label="Jump to" kind="jump">
      <input
        type="text"
        role="combobox"
        aria-label="DAG or dataset"
        aria-expanded="true"
        aria-controls="hits"
        aria-activedescendant={`hit-${chosen}`}
        placeholder="Jump to a DAG or dataset"
        value={text}
        onInput={(event) => type(event.currentTarget.value)}
        onKeyDown={press}
      />
      <div id="hits" role="listbox" aria-label="Matches">
        {hits.map(({ kind, name, href }, at) => (
          <a key={href} id={`hit-${at}`} role="option" aria-selected={at === chosen} href={href} onClick={closeDialog}>
            <Icon name={kind} />
            <span class="hit">{name}</span>
            <small>{kind === "dag" ? "DAG" : kind}</small>
          </a>
        ))}
      </div>
      <Loaded query={found}>
        {({ brokenFiles }) =>
          hits.length === 0 && (
            <Empty title="No DAG or dataset matches">
              {unlisted && (
                <a href={unlisted} onClick={closeDialog}>
                  See the errors in {count(brokenFiles, "file")}
                </a>
              )}
            </Empty>
          )
        }
      </Loaded>
    </Dialog>
  );
}

export const openJump = () => openDialog(<Jump />);

export function useJumpKeys() {
  useLayoutEffect(() => {
    function press(event: KeyboardEvent) {
      const typing = event.target instanceof Element && event.target.matches("input, textarea, select");
      if (event.ctrlKey || event.metaKey ? event.key !== "k" : event.key !== "/" || typing) return;
      event.preventDefault();
      openJump();
    }
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  }, []);
}
