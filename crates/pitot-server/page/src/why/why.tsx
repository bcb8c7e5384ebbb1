import { useQuery } from "../api/query";
import * as read from "../api/reads";
import type { DagDetail, Lineage, Reason, Run, Suspect } from "../api/types";
import { count } from "../format";
import { href, to } from "../router";
import { Loaded, type Parent } from "../ui/layout";
import { TaskLink } from "../ui/links";
import { Mark, toneOf } from "../ui/state";
import { Time } from "../ui/time";
import { type Names, Prose } from "./prose";
import { Reasons } from "./reasons";
import { dagVerdict, runVerdict, type Verdict } from "./verdict";

const SUSPECTS_SHOWN = 4;

async function explain(dag: string, run?: string) {
  // The reasons are worth having without the links.
  const around = read.lineage({ dag }).catch(() => undefined);
  const [{ items: reasons }, lineage] = await Promise.all([read.why(dag, run), around]);
  return { reasons, lineage };
}

/** Only direct neighbours, since a distant DAG's name may well be an ordinary word. */
function namesAround(dag: string, lineage?: Lineage): Names {
  const inputs = lineage?.edges.filter((edge) => edge.dag === dag && edge.kind !== "produces") ?? [];
  const awaited = lineage?.links.filter((link) => link.to === dag) ?? [];
  return new Map([
    ...awaited.map(({ from }) => [from, to.dag(from)] as const),
    ...inputs.map(({ dataset }) => [dataset, to.dataset(dataset)] as const),
  ]);
}

const Panel = ({ verdict: [state, text], children }: Parent & { verdict: Verdict }) => (
  <section class={`why ${toneOf(state)}`} aria-label="Why">
    <h2>
      <Mark state={state} />
      {text}
    </h2>
    {children}
  </section>
);

function placeOf({ dag, dataset, run_id, task, trouble }: Suspect) {
  if (!dag) return to.dataset(dataset ?? "");
  return run_id ? to.run(dag, run_id, trouble === "skipped" && task ? { task } : {}) : to.dag(dag);
}

function Upstream({ dag, lineage, told }: { dag: string; lineage?: Lineage; told: Reason[] }) {
  const upstream = lineage?.suspects.filter(({ text }) => !told.some((reason) => reason.text.startsWith(text))) ?? [];
  const more = upstream.length - SUSPECTS_SHOWN;
  if (upstream.length === 0) return null;
  return (
    <ul class="reasons">
      {upstream.slice(0, SUSPECTS_SHOWN).map((suspect) => {
        const { trouble, text, at, detail, dag, run_id, task } = suspect;
        return (
          <li key={text}>
            <span class="subject">Upstream</span>
            <div>
              <a class="with-icon" href={placeOf(suspect)}>
                <Mark state={trouble} />
                {text}
              </a>{" "}
              <span class="muted">{at && <Time at={at} />}</span>
              {detail && (
                <div class="muted">
                  {dag && run_id && task && <TaskLink dag={dag} run_id={run_id} task={task} />} <Prose text={detail} />
                </div>
              )}
            </div>
          </li>
        );
      })}
      {more > 0 && (
        <li>
          <span class="subject">Upstream</span>
          <a href={href(["lineage"], { dag })}>{count(more, "more trouble")} in its lineage</a>
        </li>
      )}
    </ul>
  );
}

export const WhyDag = ({ dag }: { dag: DagDetail }) => (
  <Loaded query={useQuery(explain, dag.dag)}>
    {({ reasons, lineage }) => (
      <Panel verdict={dagVerdict(dag, reasons, lineage)}>
        <Reasons dag={dag.dag} reasons={reasons} names={namesAround(dag.dag, lineage)} />
        <Upstream dag={dag.dag} lineage={lineage} told={reasons} />
      </Panel>
    )}
  </Loaded>
);

export const WhyRun = ({ run }: { run: Run }) => (
  <Loaded query={useQuery(explain, run.dag, run.run_id)}>
    {({ reasons, lineage }) => (
      <Panel verdict={runVerdict(run.state, reasons)}>
        <Reasons
          dag={run.dag}
          run={run.run_id}
          reasons={reasons.filter(({ text }) => !/^ended as \w+$/.test(text))}
          names={namesAround(run.dag, lineage)}
        />
        {(run.state === "queued" || reasons.some(({ wait }) => wait)) && (
          <Upstream dag={run.dag} lineage={lineage} told={reasons} />
        )}
      </Panel>
    )}
  </Loaded>
);
