import { useQuery } from "../api/query";
import * as read from "../api/reads";
import { count, number, span } from "../format";
import { href } from "../router";
import { Empty, Header, Loaded } from "../ui/layout";
import { Mark } from "../ui/state";
import {
  BrokenFiles,
  BrokenWatchers,
  FailedRuns,
  FailingWaits,
  LateDatasets,
  LatestDeadLetters,
  LongestWaits,
  Projects,
  SuccessesWithFailures,
} from "./troubles";

function Tile({ label, value, link }: { label: string; value: string; link: string }) {
  return (
    <a class="tile" href={link}>
      <span>{label}</span>
      <strong>{value}</strong>
    </a>
  );
}

const summary = async () => {
  const [status, stats] = await Promise.all([read.status(), read.stats()]);
  return { ...status, ...stats };
};

export function Overview() {
  const query = useQuery(summary);
  return (
    <>
      <Header title="Overview" />
      <Loaded query={query}>
        {({ version, troubles, workers, triggerers, event_lag_seconds, dags, runs, tasks }) => {
          const sum = (field: "slots" | "running") => number(workers.reduce((sum, worker) => sum + worker[field], 0));
          const runsTile = (label: string, state: keyof typeof runs) => (
            <Tile label={label} value={number(runs[state] ?? 0)} link={href(["runs"], { state })} />
          );
          return (
            <>
              <section class={troubles.length > 0 ? "why bad" : "why good"} aria-label="Health">
                <div class="spread">
                  <h2>
                    <Mark state={troubles.length > 0 ? "broken" : "success"} />
                    {troubles.length > 0 ? "Pitot itself is in trouble" : "Pitot itself is healthy"}
                  </h2>
                  <span class="muted">
                    {count(workers.length, "worker")} with {sum("running")} of {sum("slots")} slots in use ·{" "}
                    {count(triggerers, "triggerer")} · event lag {span(event_lag_seconds * 1000)} · version {version}
                  </span>
                </div>
                {troubles.map((trouble) => (
                  <p key={trouble}>{trouble}</p>
                ))}
              </section>
              <div class="tiles">
                <Tile label="DAGs" value={number(dags)} link={href(["dags"])} />
                {runsTile("Running", "running")}
                {runsTile("Queued", "queued")}
                <Tile
                  label="Waits"
                  value={number((tasks.deferred ?? 0) + (tasks.up_for_reschedule ?? 0))}
                  link={href(["waits"])}
                />
                {runsTile("Failed", "failed")}
                {runsTile("Succeeded", "success")}
              </div>
              {dags === 0 && (
                <Empty title="No DAGs yet">
                  Put a YAML or Airflow file in the DAG folder, and it appears here. <code>pitot check DIR</code> tells
                  what is wrong with one.
                </Empty>
              )}
            </>
          );
        }}
      </Loaded>
      <div class="columns">
        <div class="stack">
          <FailedRuns />
          <SuccessesWithFailures />
          <FailingWaits />
          <LongestWaits />
          <Projects />
        </div>
        <div class="stack">
          <LateDatasets />
          <BrokenWatchers />
          <BrokenFiles />
          <LatestDeadLetters />
        </div>
      </div>
    </>
  );
}
