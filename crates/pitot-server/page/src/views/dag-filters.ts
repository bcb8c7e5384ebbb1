import * as read from "../api/reads";
import { includes } from "../format";
import type { Filter } from "../ui/filters";

const SUGGESTED = 50;

const dagsLike = async (typed: string) => (await read.dags({ q: typed || undefined, limit: SUGGESTED })).items;

export const BY_DAG: Filter = {
  kind: "name",
  label: "DAG",
  suggest: async (typed) => (await dagsLike(typed)).map(({ dag }) => dag),
};

export const BY_TAG: Filter = {
  kind: "name",
  label: "Tag",
  async suggest(typed) {
    const tags = new Set((await dagsLike(typed)).flatMap(({ tags }) => tags));
    return [...tags].filter((tag) => includes(tag, typed)).sort();
  },
};

export const BY_PROJECT: Filter = {
  kind: "name",
  label: "Project",
  suggest: async () => (await read.projects()).items.map(({ name }) => name),
};
