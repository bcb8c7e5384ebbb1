import { useQuery } from "../api/query";
import * as read from "../api/reads";
import type { DagDetail, Explanation, Run, Suspect } from "../api/types";
import { to } from "../router";
import { Loaded } from "../ui/layout";
import { TaskLink } from "../ui/links";
import { Mark, type StateName, toneOf } from "../ui/state";
import { Time } from "../ui/time";
import { type Names, Prose } from "./prose";
import { Folded, Reasons } from "./reasons";

const SUSPECTS_SHOWN = 4;

/** Only direct neighbours are linked, since a distant DAG's name may well be an ordinary word. */
const namesOf = ({ inputs, awaited_dags }: Explanation): Names =>
  new Map([
    ...awaited_dags.map((dag) => [dag, to.dag(dag)] as const),
    ...inputs.map((dataset) => [dataset, to.dataset(dataset)] as const),
  ]);

function placeOf({ dag, dataset, run_id, task }: Suspect) {
  if (!dag) return to.dataset(dataset ?? "");
  return run_id ? to.run(dag, run_id, { task }) : to.dag(dag);
}

function SuspectLine({ suspect }: { suspect: Suspect }) {
  const { trouble, text, at, detail, dag, run_id, task } = suspect;
  return (
    <li>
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
}

function Upstream({ why: { suspects, items } }: { why: Explanation }) {
  const lines = suspects
    .filter(({ text }) => !items.some((reason) => reason.text.startsWith(text)))
    .map((suspect) => <SuspectLine key={`${suspect.text}/${suspect.run_id}`} suspect={suspect} />);
  return <Folded shown={lines.slice(0, SUSPECTS_SHOWN)} rest={lines.slice(SUSPECTS_SHOWN)} what="more cause" />;
}

interface Props {
  dag: string;
  run?: string;
  /** How the panel looks while nothing is wrong or under way. */
  calm: StateName;
}

/** The server decides the headline and the order of the causes, so that `pitot why` gives the same answer. */
const Why = ({ dag, run, calm }: Props) => (
  <Loaded query={useQuery(read.why, dag, run)}>
    {(why) => {
      const { text, trouble, is_upstream } = why.headline;
      const state = trouble ?? calm;
      // A run's own view already says how it ended.
      const reasons = why.items.filter(({ text }) => !run || !/^ended as \w+$/.test(text));
      return (
        <section class={`why ${toneOf(state)}`} aria-label="Why">
          <h2>
            <Mark state={state} />
            {text}
          </h2>
          {is_upstream && <Upstream why={why} />}
          <Reasons dag={dag} run={run} reasons={reasons} names={namesOf(why)} />
          {!is_upstream && <Upstream why={why} />}
        </section>
      );
    }}
  </Loaded>
);

export const WhyDag = ({ dag }: { dag: DagDetail }) => (
  <Why dag={dag.dag} calm={dag.next_run_at && !dag.triggered_by ? "scheduled" : "none"} />
);

export const WhyRun = ({ run }: { run: Run }) => <Why dag={run.dag} run={run.run_id} calm={run.state} />;
