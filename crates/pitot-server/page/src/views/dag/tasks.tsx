import type { DagDetail, TaskOutline } from "../../api/types";
import { count, number } from "../../format";
import { TaskGraph } from "../../graph/task-graph";
import { useParams } from "../../router";
import { Doc } from "../../ui/doc";
import { Search, Toolbar } from "../../ui/filters";
import { Facts } from "../../ui/layout";
import { DatasetLinks } from "../../ui/links";
import { Durations } from "./durations";

const NAMED = 20;

const some = (names: string[]) =>
  names.slice(0, NAMED).join(", ") + (names.length > NAMED ? ` and ${number(names.length - NAMED)} more` : "");

const Outline = ({ task }: { task: TaskOutline }) => (
  <Facts
    facts={[
      ["Task", task.task],
      ["Kind", task.mapped ? `${task.kind}, mapped` : task.kind],
      ["Trigger rule", task.trigger_rule],
      ["After", some(task.after)],
      ["Produces", task.outlets.length > 0 && <DatasetLinks datasets={task.outlets} />],
      ["Description", task.description],
    ]}
  />
);

export function Tasks({ dag }: { dag: DagDetail }) {
  const params = useParams();
  const selected = dag.tasks.find(({ task }) => task === params.task);
  return (
    <>
      <Toolbar>
        <Search label="Filter tasks" />
        <span class="muted legend">{count(dag.tasks.length, "task")}</span>
      </Toolbar>
      <TaskGraph tasks={dag.tasks} />
      {selected && (
        <div key={selected.task}>
          <Outline task={selected} />
          <Durations dag={dag.dag} task={selected.task} />
          {selected.doc_md && <Doc dag={dag.dag} task={selected.task} />}
        </div>
      )}
    </>
  );
}
