import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { followChanges, outage } from "../api/live";
import { route } from "../router";
import { Icon } from "../ui/icon";
import { Toast } from "../ui/toast";
import { zone } from "../zone";
import { useJumpKeys } from "./jump";
import { Sidebar } from "./sidebar";
import { View } from "./view";

function Outage() {
  const error = outage.use();
  return (
    error && (
      <p class="outage" role="alert">
        <Icon name="alert" />
        <span>
          <strong>Not live.</strong> {error.message} What is shown may be out of date. Trying again…
        </span>
      </p>
    )
  );
}

export function Frame() {
  const { path } = route.use();
  const view = JSON.stringify(path);
  const main = useRef<HTMLElement>(null);
  const firstView = useRef(true);
  useEffect(followChanges, []);
  useJumpKeys();
  // A new view starts at its top, for the eye and for the Tab key, as a new page would.
  useLayoutEffect(() => {
    if (!firstView.current) main.current?.focus({ preventScroll: true });
    firstView.current = false;
    scrollTo(0, 0);
  }, [view]);
  return (
    <div class="frame">
      <button type="button" class="button skip" onClick={() => main.current?.focus()}>
        Skip to content
      </button>
      <Sidebar />
      <main ref={main} tabIndex={-1}>
        <Outage />
        <View key={view + zone.use()} path={path} />
      </main>
      <Toast />
    </div>
  );
}
