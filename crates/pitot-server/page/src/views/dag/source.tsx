import { useQuery } from "../../api/query";
import * as read from "../../api/reads";
import { Loaded } from "../../ui/layout";
import { TextView } from "../../ui/text-view";

export const Source = ({ dag }: { dag: string }) => (
  <Loaded query={useQuery(read.source, dag)}>
    {({ file, text }) => (
      <TextView text={text} file={file.split("/").at(-1) ?? file} label="Source">
        <code>{file}</code>
      </TextView>
    )}
  </Loaded>
);
