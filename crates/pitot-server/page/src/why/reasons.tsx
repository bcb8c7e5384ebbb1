import type { JSX } from "preact";
import type { Reason, Wait } from "../api/types";
import { count } from "../format";
import { href, to } from "../router";
import { RunLink, TaskLink } from "../ui/links";
import { Time } from "../ui/time";
import { type Names, Prose } from "./prose";

const SHOWN_OF_A_RANK = 4;

export const WaitFacts = ({ wait, names }: { wait: Wait; names?: Names }) => (
  <dl class="wait-facts">
    <dt>Seeks</dt>
    <dd>
      <Prose text={wait.seeks} names={names} />
    </dd>
    <dt>Last saw</dt>
    <dd>
      <LastSaw check={wait} />
    </dd>
    <dt>Next</dt>
    <dd>
      <NextCheck check={wait} />, gives up <Time at={wait.deadline} /> ·{" "}
      <a href={href(["waits"], { dag: wait.dag })}>
        {wait.shared_by > 1 ? `shared by ${count(wait.shared_by, "wait")}` : "waits of this DAG"}
      </a>
    </dd>
  </dl>
);

type Check = Pick<Wait, "last_seen" | "error" | "checked_at" | "next_check">;

export const LastSaw = ({ check: { last_seen, error, checked_at } }: { check: Check }) => (
  <>
    {error ? (
      <span class="bad-text">
        Error: <Prose text={error} />
      </span>
    ) : (
      (last_seen ?? "nothing yet")
    )}{" "}
    {checked_at && (
      <span class="faint">
        <Time at={checked_at} />
      </span>
    )}
  </>
);

export const NextCheck = ({ check: { next_check } }: { check: Check }) =>
  next_check ? (
    <span class="nowrap">checks {Date.parse(next_check) > Date.now() ? <Time at={next_check} /> : "now"}</span>
  ) : (
    <span class="nowrap">is told of changes</span>
  );

interface Props {
  dag: string;
  reasons: Reason[];
  names?: Names;
  /** The run that is open, which needs no link. */
  run?: string;
}

const isFailure = (reason: Reason) => Boolean(reason.task) && reason.text.startsWith("failed");

/** What is under way or has failed comes first, then the DAG's own standing, and a success last. */
const rank = ({ run_id, text }: Reason) => (!run_id ? 1 : text.startsWith("ended as success") ? 2 : 0);

function placeOf(more: NonNullable<Reason["more"]>) {
  if (more.see === "tasks") return to.run(more.dag, more.run_id, { tab: "timeline" });
  return to.dag(more.dag, { tab: { pending_events: "pending", runs: "runs", why: null }[more.see] });
}

/** Shows the first lines, and the others on request. */
export const Folded = ({ shown, rest, what }: { shown: JSX.Element[]; rest: JSX.Element[]; what: string }) => (
  <>
    <ul class="reasons">{shown}</ul>
    {rest.length > 0 && (
      <details>
        <summary>{count(rest.length, what)}</summary>
        <ul class="reasons">{rest}</ul>
      </details>
    )}
  </>
);

export function Reasons({ dag, reasons, names, run }: Props) {
  const ranks = [0, 1, 2].map((wanted) => reasons.filter((reason) => rank(reason) === wanted));
  const shown = ranks.flatMap((ranked) => ranked.slice(0, SHOWN_OF_A_RANK));
  const rest = ranks.flatMap((ranked) => ranked.slice(SHOWN_OF_A_RANK));
  const line = (reason: Reason, index: number) => (
    <li key={`${reason.run_id}/${reason.task ?? index}`}>
      <span class="subject">
        {reason.run_id && reason.task ? (
          <TaskLink dag={dag} run_id={reason.run_id} task={reason.task} />
        ) : reason.run_id && reason.run_id !== run ? (
          <RunLink dag={dag} run_id={reason.run_id} />
        ) : run ? (
          "This run"
        ) : (
          "This DAG"
        )}
      </span>
      <div class={isFailure(reason) ? "bad-text" : undefined}>
        {reason.more ? <a href={placeOf(reason.more)}>{reason.text}</a> : <Prose text={reason.text} names={names} />}
        {reason.wait && <WaitFacts wait={reason.wait} names={names} />}
      </div>
    </li>
  );
  return <Folded shown={shown.map(line)} rest={rest.map(line)} what="more reason" />;
}
