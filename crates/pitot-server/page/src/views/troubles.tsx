import type { ComponentChildren } from "preact";
import { type Query, useQuery } from "../api/query";
import * as read from "../api/reads";
import type { Page, Project, Wait } from "../api/types";
import { count, number } from "../format";
import { href, to } from "../router";
import { Card, Loaded, Note } from "../ui/layout";
import { DatasetLink } from "../ui/links";
import { lookOf, Mark, type StateName } from "../ui/state";
import { Since, Time } from "../ui/time";
import { Prose } from "../why/prose";

const SHOWN = 6;
const PROBLEMS_SHOWN = 50;
const COMMIT_CHARS = 10;

interface Line {
  id: string;
  state: StateName;
  name: ComponentChildren;
  detail: ComponentChildren;
  when?: ComponentChildren;
}

interface Props<Item> {
  title: string;
  query: Query<Page<Item>>;
  line: (item: Item) => Line;
  none: string;
  all?: string;
  limit?: number;
}

const Digest = <Item,>({ title, query, line, none, all, limit = SHOWN }: Props<Item>) => (
  <Card title={title} aside={all && <a href={all}>See all</a>}>
    <Loaded query={query}>
      {({ items }) => (
        <>
          <ul class="digest">
            {items.length === 0 && <li class="muted">{none}</li>}
            {items
              .slice(0, limit)
              .map(line)
              .map(({ id, state, name, detail, when }) => (
                <li key={id}>
                  <Mark state={state} />
                  <div>
                    <strong>{name}</strong>
                    <p class="muted">{typeof detail === "string" ? <Prose text={detail} /> : detail}</p>
                  </div>
                  <span class="muted nowrap">{when}</span>
                </li>
              ))}
          </ul>
          {!all && items.length > limit && (
            <Note>
              And {number(items.length - limit)} more, which <code>pitot dags problems</code> lists.
            </Note>
          )}
        </>
      )}
    </Loaded>
  </Card>
);

/** A run has no note where a task failed, so the cause is asked for. */
function Cause({ dag, run_id }: { dag: string; run_id: string }) {
  const cause = useQuery(read.why, dag, run_id).data?.items.find(({ task }) => task);
  return <>{cause ? `${cause.task} ${cause.text}` : run_id}</>;
}

export const FailedRuns = () => (
  <Digest
    title="Failed runs"
    none="No run has failed."
    all={href(["runs"], { state: "failed" })}
    query={useQuery(read.runs, { state: "failed", limit: SHOWN })}
    line={({ dag, run_id, note, ended_at }) => ({
      id: `${dag}/${run_id}`,
      state: "failed",
      name: <a href={to.run(dag, run_id)}>{dag}</a>,
      detail: note ?? <Cause dag={dag} run_id={run_id} />,
      when: <Time at={ended_at} />,
    })}
  />
);

export function SuccessesWithFailures() {
  const query = useQuery(read.runs, { has_failed_tasks: true, limit: SHOWN });
  if (!query.data?.items.length && !query.error) return null;
  return (
    <Digest
      title="Succeeded with a failed task"
      none="No run has succeeded with a failed task."
      query={query}
      line={(run) => ({
        id: `${run.dag}/${run.run_id}`,
        state: "warning",
        name: <a href={to.run(run.dag, run.run_id)}>{run.dag}</a>,
        detail: `${run.partition ?? run.run_id}: ${lookOf(run).text}`,
        when: <Time at={run.ended_at} />,
      })}
    />
  );
}

const waitLine = ({ dag, run_id, task, seeks, error, since }: Wait): Line => ({
  id: `${dag}/${run_id}/${task}`,
  state: error ? "error" : "deferred",
  name: (
    <a href={to.run(dag, run_id, { task })}>
      {dag} / {task}
    </a>
  ),
  detail: error ?? seeks,
  when: <Since at={since} />,
});

/** It is shown only while the check of some wait fails. */
export function FailingWaits() {
  const query = useQuery(read.waits, { failing: true, limit: SHOWN });
  if (!query.data?.items.length) return null;
  const all = href(["waits"], { failing: "true" });
  return <Digest title="Failing waits" none="" all={all} query={query} line={waitLine} />;
}

export const LongestWaits = () => (
  <Digest
    title="Longest waits"
    none="No task is waiting."
    all={href(["waits"])}
    query={useQuery(read.longestWaits)}
    line={waitLine}
  />
);

function projectLine({ name, git, commit, refused_commit, trouble, broken_files }: Project): Line {
  const short = (id: string) => id.slice(0, COMMIT_CHARS);
  const facts = [
    commit ? `commit ${short(commit)}` : git ? "no commit yet" : "from a folder",
    refused_commit && `${short(refused_commit)} is refused`,
    broken_files.length > 0 && `errors in ${count(broken_files.length, "file")}`,
    trouble,
  ];
  return {
    id: name,
    state: trouble ? "broken" : broken_files.length > 0 ? "warning" : "success",
    name: <a href={href(["dags"], { project: name })}>{name}</a>,
    detail: <>{facts.filter(Boolean).join(" · ")}</>,
  };
}

async function troubledFirst() {
  const { items } = await read.projects();
  return { items: items.toSorted((a, b) => Number(Boolean(b.trouble)) - Number(Boolean(a.trouble))) };
}

export const Projects = () => (
  <Digest
    title="Projects"
    none="There is no project."
    limit={Infinity}
    query={useQuery(troubledFirst)}
    line={projectLine}
  />
);

export const LateDatasets = () => (
  <Digest
    title="Late datasets"
    none="No dataset is late."
    all={href(["datasets"], { only: "late" })}
    query={useQuery(read.datasets, { only: "late", limit: SHOWN })}
    line={({ dataset, freshness, last_event_at }) => ({
      id: dataset,
      state: "late",
      name: <DatasetLink dataset={dataset} />,
      detail: `due every ${freshness}`,
      when: last_event_at ? <Time at={last_event_at} /> : "no events",
    })}
  />
);

export const BrokenWatchers = () => (
  <Digest
    title="Broken watchers"
    none="No watcher is broken."
    all={href(["datasets"], { only: "broken" })}
    query={useQuery(read.datasets, { only: "broken", limit: SHOWN })}
    line={({ dataset, watch }) => ({
      id: dataset,
      state: "broken",
      name: <DatasetLink dataset={dataset} />,
      detail: watch?.error,
    })}
  />
);

async function errorsFirst() {
  const { items } = await read.problems();
  return { items: items.toSorted((a, b) => a.severity.localeCompare(b.severity)) };
}

export const BrokenFiles = () => (
  <Digest
    title="Problems in files"
    none="Every file is in order."
    limit={PROBLEMS_SHOWN}
    query={useQuery(errorsFirst)}
    line={({ severity, file, line, column, message, suggestion }) => ({
      id: `${file}:${line}:${column}:${message}`,
      state: severity,
      name: `${file}:${line}:${column}`,
      detail: suggestion ? `${message}; ${suggestion}` : message,
      when: severity,
    })}
  />
);

export const LatestDeadLetters = () => (
  <Digest
    title="Dead letters"
    none="All input could be read."
    all={href(["dead-letters"])}
    query={useQuery(read.deadLetters, { limit: 3 })}
    line={({ time, origin, reason, excerpt, resolved_by }) => ({
      id: `${time}/${excerpt}`,
      state: resolved_by ? "success" : "dropped",
      name: origin,
      detail: resolved_by ? `Resolved by event ${resolved_by}: ${reason}` : reason,
      when: <Time at={time} />,
    })}
  />
);
