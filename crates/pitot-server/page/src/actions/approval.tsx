import { body, client } from "../api/client";
import { useQuery } from "../api/query";
import * as read from "../api/reads";
import type { Run, Schemas } from "../api/types";
import { number } from "../format";
import { Card, Loaded, Note } from "../ui/layout";
import { TaskLink } from "../ui/links";
import { Time } from "../ui/time";
import { Check, Field, parseObject, useFields } from "./fields";
import { Action, FormDialog } from "./form";

const QUESTIONS_SHOWN = 10;

interface AnswerProps {
  path: read.TaskPath;
  approval: Schemas["Approval"];
  /** Without one, the dialog lets several be chosen. */
  option?: string;
}

function AnswerDialog({ path, approval, option }: AnswerProps) {
  const own = Object.fromEntries(approval.params.map(({ name, value }) => [name, value]));
  const [values, bind] = useFields({
    options: option === undefined ? (approval.defaults ?? []) : [option],
    params: JSON.stringify(own, null, 2),
    note: "",
  });
  async function submit() {
    const { message } = await body(
      client.POST("/dags/{dag}/runs/{run_id}/tasks/{task}/approve", {
        params: { path, query: { note: values.note } },
        body: { id: approval.id, options: values.options, params: parseObject("Params", values.params) },
      }),
    );
    return message;
  }
  const choose = (one: string, isChosen: boolean) =>
    bind("options").set(approval.options.filter((each) => (each === one ? isChosen : values.options.includes(each))));
  const verb = option ?? "Answer";
  return (
    <FormDialog
      title={`${verb}: ${path.task}`}
      about={approval.message}
      danger={verb === "Reject"}
      {...{ verb, submit }}
    >
      {option === undefined && (
        <div class="checks">
          {approval.options.map((one) => (
            <Check key={one} label={one} value={values.options.includes(one)} set={(on) => choose(one, on)} />
          ))}
        </div>
      )}
      {approval.params.length > 0 && <Field label="Params" rows={approval.params.length + 2} {...bind("params")} />}
      {approval.params.map(
        ({ name, description }) => description && <small key={name}>{`${name}: ${description}`}</small>,
      )}
      <Field label="Note" hint="Optional; the audit trail keeps it" {...bind("note")} />
    </FormDialog>
  );
}

const Question = ({ path }: { path: read.TaskPath }) => (
  <Loaded query={useQuery(read.approval, path)}>
    {(approval) => (
      <div class="question">
        <div>
          <strong>{approval.message}</strong>
          {approval.description && <p>{approval.description}</p>}
          <p class="muted">
            <TaskLink {...path} />
            {approval.assignees.length > 0 && ` · for ${approval.assignees.map(({ name }) => name).join(", ")}`}
            {approval.deadline && (
              <>
                {" · ends "}
                <Time at={approval.deadline} />
              </>
            )}
          </p>
        </div>
        <div class="row">
          {(approval.multiple ? [undefined] : approval.options).map((option) => (
            <Action key={option} needs="operate" act={() => <AnswerDialog {...{ path, approval, option }} />}>
              {option ?? "Answer"}
            </Action>
          ))}
        </div>
      </div>
    )}
  </Loaded>
);

/** The questions of a run's tasks that wait for a person. */
export function Approvals({ run: { dag, run_id, tasks } }: { run: Run }) {
  const asking = Object.entries(tasks ?? {}).filter(([, task]) => task.awaits_approval);
  if (asking.length === 0) return null;
  return (
    <Card title="Waiting for a person">
      {asking.slice(0, QUESTIONS_SHOWN).map(([task]) => (
        <Question key={task} path={{ dag, run_id, task }} />
      ))}
      {asking.length > QUESTIONS_SHOWN && <Note>{number(asking.length - QUESTIONS_SHOWN)} more follow these.</Note>}
    </Card>
  );
}
