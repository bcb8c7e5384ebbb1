import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { includes, number } from "../format";
import { useParams } from "../router";
import { Search, Toolbar } from "./filters";
import { Empty, Note, type Parent } from "./layout";

const MOST_LINES = 2000;
const LONGEST_LINE = 2000;
// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's colour codes start with ESC
const COLOUR_CODES = /\x1b\[[\d;]*[A-Za-z]/g;

function save(text: string, file: string) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  link.download = file;
  link.click();
  URL.revokeObjectURL(link.href);
}

const tidy = (line: string) =>
  line.slice(0, LONGEST_LINE).replace(COLOUR_CODES, "") +
  (line.length > LONGEST_LINE ? ` … and ${number(line.length - LONGEST_LINE)} more characters` : "");

/** A progress bar goes back to the start of its line for each update. As on a terminal, the last one shows. */
const lastUpdate = (line: string) => line.split("\r").findLast((update) => update.replace(COLOUR_CODES, "")) ?? "";

interface Props extends Parent {
  text: string;
  label: string;
  /** The name of a download. */
  file: string;
  /** Shows the end, and keeps to it as the text grows until the reader scrolls away. */
  tail?: boolean;
}

/** Numbered lines, of a text of any size. */
export function TextView({ text, label, file, tail, children }: Props) {
  const { find } = useParams();
  const pane = useRef<HTMLElement>(null);
  const following = useRef(true);
  const [total, lines] = useMemo(() => {
    const all = text.replace(/\n$/, "").split("\n");
    if (text.includes("\r")) for (const [at, line] of all.entries()) all[at] = lastUpdate(line);
    const matching = find ? [...all.keys()].filter((at) => includes(all[at] ?? "", find)) : [...all.keys()];
    const shown = tail ? matching.slice(-MOST_LINES) : matching.slice(0, MOST_LINES);
    const line = (at: number) => (
      <div key={at} data-line={at + 1}>
        {tidy(all[at] ?? "")}
      </div>
    );
    return [matching.length, shown.map(line)];
  }, [text, find, tail]);
  useLayoutEffect(() => {
    if (tail && following.current) pane.current?.scrollTo(0, pane.current.scrollHeight);
  }, [lines]);
  function scrolled() {
    const { scrollHeight = 0, scrollTop = 0, clientHeight = 0 } = pane.current ?? {};
    following.current = scrollHeight - scrollTop - clientHeight < 20;
  }
  return (
    <>
      <Toolbar>
        {children}
        <Search param="find" label="Filter lines" />
        <button type="button" class="button legend" onClick={() => save(text, file)}>
          Download
        </button>
      </Toolbar>
      {text === "" || total === 0 ? (
        <Empty title={text ? "No line matches" : "Nothing was printed"} />
      ) : (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
        <section ref={pane} class="lines" aria-label={label} tabIndex={0} onScroll={scrolled}>
          {lines}
        </section>
      )}
      {total > MOST_LINES && (
        <Note>
          Showing the {tail ? "last" : "first"} {number(MOST_LINES)} of {number(total)} lines. Filter them, or download
          all.
        </Note>
      )}
    </>
  );
}
