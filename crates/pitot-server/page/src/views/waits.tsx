import { useQuery } from "../api/query";
import * as read from "../api/reads";
import { count, number } from "../format";
import { here, useParams } from "../router";
import { Applied, Search, Toolbar } from "../ui/filters";
import { Card, Empty, Header, Loaded, Note } from "../ui/layout";
import { DagLink, TaskLink } from "../ui/links";
import { State } from "../ui/state";
import { PAGE_SIZE, PagedTable, Table } from "../ui/table";
import { None, Since, Time } from "../ui/time";
import { LastSaw, NextCheck } from "../why/reasons";

const GROUPS_SHOWN = 8;
const MOST_GROUPS = 500;

function Groups() {
  const { groups } = useParams();
  const limit = groups ? MOST_GROUPS : GROUPS_SHOWN;
  return (
    <Loaded query={useQuery(read.waitGroups)}>
      {({ items }) =>
        items.length > 0 && (
          <Card title="What is watched">
            <Table
              rows={items.slice(0, limit)}
              id={({ source, place }) => `${source}/${place}`}
              columns={[
                [
                  "Source",
                  ({ source, place }) => (
                    <a href={here({ source, place, dag: null, cursor: null })}>
                      <strong>{source}</strong> {place}
                    </a>
                  ),
                ],
                ["Waits", ({ waits }) => number(waits), "end"],
                ["Distinct checks", ({ checks }) => number(checks), "end minor"],
                [
                  "Failing",
                  ({ failing }) => (failing ? <State state="error" text={number(failing)} /> : <None />),
                  "end",
                ],
                ["Error", ({ error }) => error ?? <None />, "minor half"],
              ]}
            />
            {items.length > limit && (
              <Note>
                The largest {limit} of {number(items.length)}.{" "}
                {!groups && <a href={here({ groups: "all" })}>Show more</a>}
              </Note>
            )}
          </Card>
        )
      }
    </Loaded>
  );
}

export function Waits() {
  const { q, source, place, dag, cursor } = useParams();
  const filter = dag ? { dag } : { q, source, place };
  return (
    <>
      <Header title="Waits" about="Tasks that wait, and hold no slot meanwhile." />
      <Groups />
      <Card>
        <Toolbar>
          <Search label="Search what is sought or seen" reset={{ dag: null }} />
          <Applied param="dag" label="DAG" />
          <Applied param="source" label="Source" />
          <Applied param="place" label="Place" />
        </Toolbar>
        <PagedTable
          query={useQuery(read.waits, { ...filter, cursor, limit: PAGE_SIZE })}
          id={({ dag, run_id, task }) => `${dag}/${run_id}/${task}`}
          columns={[
            [
              "Task",
              (wait) => (
                <>
                  <strong>
                    <TaskLink dag={wait.dag} run_id={wait.run_id} task={wait.task} />
                  </strong>
                  <small>
                    <DagLink dag={wait.dag} />
                  </small>
                </>
              ),
            ],
            [
              "Seeks",
              ({ seeks, kind, shared_by }) => (
                <>
                  {seeks}
                  <small>
                    {kind}
                    {shared_by > 1 && ` · shared by ${count(shared_by, "wait")}`}
                  </small>
                </>
              ),
              "text",
            ],
            ["Last saw", (wait) => <LastSaw check={wait} />, "text"],
            [
              "Next",
              (wait) => (
                <>
                  <NextCheck check={wait} />
                  <small class="nowrap">
                    gives up <Time at={wait.deadline} />
                  </small>
                </>
              ),
            ],
            ["Waited", ({ since }) => <Since at={since} />, "end minor"],
          ]}
          empty={
            <Empty title={q || source || place || dag ? "No wait matches" : "No task is waiting"}>
              A sensor such as <code>wait_s3</code> or <code>wait_file</code> appears here while it waits.
            </Empty>
          }
        />
      </Card>
    </>
  );
}
