import { body, client } from "./client";
import type { Paths } from "./types";

type Query<Path extends keyof Paths> = Paths[Path] extends { get: { parameters: { query?: infer Q } } } ? Q : never;

const { GET } = client;

export const status = () => body(GET("/status"));
export const stats = () => body(GET("/stats"));
export const projects = () => body(GET("/projects"));
export const problems = () => body(GET("/problems"));
export const changes = (after?: number) => body(GET("/changes", { params: { query: { after } } }));
export const lineage = (query: Query<"/lineage">) => body(GET("/lineage", { params: { query } }));
export const datasets = (query: Query<"/datasets">) => body(GET("/datasets", { params: { query } }));
export const partitions = (query: Query<"/partitions">) => body(GET("/partitions", { params: { query } }));
export const events = (query: Query<"/events">) => body(GET("/events", { params: { query } }));
export const event = (seq: number) => body(GET("/events/{seq}", { params: { path: { seq } } }));
export const eventChain = (seq: number) => body(GET("/events/{seq}/chain", { params: { path: { seq } } }));
export const runChain = (dag: string, run_id: string) =>
  body(GET("/dags/{dag}/runs/{run_id}/chain", { params: { path: { dag, run_id } } }));
export const produced = (dag: string, run_id: string, query: { cursor?: string; limit: number }) =>
  body(GET("/dags/{dag}/runs/{run_id}/produced", { params: { path: { dag, run_id }, query } }));
export const deadLetters = (query: Query<"/dead-letters">) => body(GET("/dead-letters", { params: { query } }));
export const waits = (query: Query<"/waits">) => body(GET("/waits", { params: { query } }));
export const longestWaits = () => body(GET("/waits/longest"));
export const waitGroups = () => body(GET("/waits/groups"));
export const standaloneWaits = (query: Query<"/standalone-waits">) =>
  body(GET("/standalone-waits", { params: { query } }));
export const backfills = () => body(GET("/backfills"));
export const audit = (query: Query<"/audit">) => body(GET("/audit", { params: { query } }));
export const pools = () => body(GET("/pools"));
export const variables = () => body(GET("/variables"));
export const connections = () => body(GET("/connections"));

export const dags = (query: Query<"/dags">) => body(GET("/dags", { params: { query } }));
export const dag = (dag: string) => body(GET("/dags/{dag}", { params: { path: { dag } } }));
export const source = (dag: string) => body(GET("/dags/{dag}/source", { params: { path: { dag } } }));
export const doc = (dag: string, task?: string) =>
  body(GET("/dags/{dag}/doc", { params: { path: { dag }, query: { task } } }));
export const durations = (dag: string, task: string) =>
  body(GET("/dags/{dag}/tasks/{task}/durations", { params: { path: { dag, task } } }));
export const grid = (dag: string, query: Query<"/dags/{dag}/grid">) =>
  body(GET("/dags/{dag}/grid", { params: { path: { dag }, query } }));
export const why = (dag: string, run_id?: string, task?: string) =>
  body(GET("/dags/{dag}/why", { params: { path: { dag }, query: { run_id, task } } }));

export const runs = (query: Query<"/runs">) => body(GET("/runs", { params: { query } }));
export const run = (dag: string, run_id: string) =>
  body(GET("/dags/{dag}/runs/{run_id}", { params: { path: { dag, run_id } } }));

export interface TaskPath {
  dag: string;
  run_id: string;
  task: string;
}

export const task = (path: TaskPath) => body(GET("/dags/{dag}/runs/{run_id}/tasks/{task}", { params: { path } }));
export const approval = (path: TaskPath) =>
  body(GET("/dags/{dag}/runs/{run_id}/tasks/{task}/approval", { params: { path } }));
export const rendered = (path: TaskPath, query: { try?: number }) =>
  body(GET("/dags/{dag}/runs/{run_id}/tasks/{task}/rendered", { params: { path, query } }));
export const log = (path: TaskPath, query: { try: number; from: number }) =>
  body(GET("/dags/{dag}/runs/{run_id}/tasks/{task}/logs", { params: { path, query }, parseAs: "arrayBuffer" }));
