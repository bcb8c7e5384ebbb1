import { useQuery } from "../api/query";
import * as read from "../api/reads";
import { Loaded } from "./layout";

/** The `doc_md` of a DAG, or of one of its tasks. The server makes the HTML, and escapes the author's own. */
export const Doc = ({ dag, task }: { dag: string; task?: string }) => (
  <Loaded query={useQuery(read.doc, dag, task)}>
    {({ html }) => <article class="doc" dangerouslySetInnerHTML={{ __html: html }} />}
  </Loaded>
);
