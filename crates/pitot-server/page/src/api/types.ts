import type { components, paths } from "./schema";

/** The routes, without the prefix that they share. */
export type Paths = { [Path in keyof paths as Path extends `/api/v1${infer Rest}` ? Rest : never]: paths[Path] };

export type Schemas = components["schemas"];

export type Backfill = Schemas["Backfill"];
export type BackfillPlan = Schemas["BackfillPlan"];
export type Chain = Schemas["Chain"];
export type ChainStep = Schemas["ChainStep"];
export type Connection = Schemas["ListedConnection"];
export type Dag = Schemas["Dag"];
export type DagDetail = Schemas["DagDetail"];
export type Dataset = Schemas["Dataset"];
export type DatasetEvent = Schemas["EventView"];
export type Explanation = Schemas["Explanation"];
export type Fate = Schemas["Fate"];
export type LedgerEntry = Schemas["LedgerEntry"];
export type Lineage = Schemas["Lineage"];
export type Pool = Schemas["PoolUse"];
export type Project = Schemas["Project"];
export type Reason = Schemas["Reason"];
export type Run = Schemas["Run"];
export type RunBrief = Schemas["RunBrief"];
export type RunState = Schemas["RunState"];
export type Scope = Schemas["Scope"];
export type Session = Schemas["Session"];
export type Suspect = Schemas["Suspect"];
export type Task = Schemas["Task"];
export type TaskDetail = Schemas["TaskDetail"];
export type TaskOutline = Schemas["TaskOutline"];
export type TaskState = Schemas["TaskState"];
export type Touched = Schemas["Touched"];
export type Variable = Schemas["ListedVariable"];
export type Wait = Schemas["Wait"];
export type StandaloneWait = Schemas["StandaloneWait"];
export type Status = Schemas["Status"];
export type Watch = Schemas["WatchStatus"];

export interface Page<Item> {
  items: Item[];
  next?: string | null;
}
