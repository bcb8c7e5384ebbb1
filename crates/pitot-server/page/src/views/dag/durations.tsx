import { useQuery } from "../../api/query";
import * as read from "../../api/reads";
import type { Schemas } from "../../api/types";
import { count, labelledDate, span } from "../../format";
import { to } from "../../router";
import { Icon } from "../../ui/icon";
import { Empty, Loaded, Note } from "../../ui/layout";
import { nameOf, toneOf } from "../../ui/state";

interface Props {
  dag: string;
  task: string;
  /** The run to point out. */
  current?: string;
}

const took = (seconds: number) => span(1000 * seconds);

function describe({ run_id, logical_date, state, seconds, unusual }: Schemas["TaskDuration"]) {
  const ending = `${nameOf(state)} in ${took(seconds)}${unusual ? `, unusually ${unusual}` : ""}`;
  return `${run_id}, ${labelledDate(logical_date)}: ${ending}`;
}

function Chart({ dag, task, current, items, usual_seconds }: Props & Schemas["TaskDurations"]) {
  const longest = Math.max(0.001, ...items.map(({ seconds }) => seconds));
  const percent = (seconds: number) => `${(100 * seconds) / longest}%`;
  const unusual = items.filter((item) => item.unusual).length;
  return (
    <>
      <figure class="durations" aria-label={`Durations of ${task}`}>
        {usual_seconds != null && <span class="usual" style={{ bottom: percent(usual_seconds) }} />}
        {items.toReversed().map((item) => (
          // A hundred stops would trap the Tab key, so it stops only at the unusual ones.
          <a
            key={item.run_id}
            class={toneOf(item.state)}
            href={to.run(dag, item.run_id, { task })}
            title={describe(item)}
            aria-label={describe(item)}
            aria-current={item.run_id === current}
            tabIndex={item.unusual ? 0 : -1}
          >
            <span style={{ height: percent(item.seconds) }}>{item.unusual && <Icon name="alert" />}</span>
          </a>
        ))}
      </figure>
      <Note>
        {count(items.length, "run")}, the oldest on the left. The longest took {took(longest)}.
        {usual_seconds != null && ` The line is the usual time, ${took(usual_seconds)}.`}
        {unusual > 0 && ` ${count(unusual, "unusual one")} ${unusual === 1 ? "is" : "are"} marked.`}
      </Note>
    </>
  );
}

/** How long a task has taken in its DAG's latest runs. */
export const Durations = (props: Props) => (
  <Loaded query={useQuery(read.durations, props.dag, props.task)}>
    {(found) => (found.items.length > 0 ? <Chart {...props} {...found} /> : <Empty title="No try has ended yet" />)}
  </Loaded>
);
