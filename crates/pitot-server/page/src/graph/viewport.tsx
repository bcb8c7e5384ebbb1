import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Icon } from "../ui/icon";
import type { Parent } from "../ui/layout";
import { middleOfView } from "./framing";
import type { Box, Point } from "./place";

const [SMALLEST, LEGIBLE, LARGEST, STEP] = [0.15, 0.7, 1.6, 1.25];

interface Props extends Parent {
  width: number;
  height: number;
  /** What to scroll to at first. */
  focus?: Box;
  /** What else to show, as far as it fits beside `focus`. */
  others: Box[];
  /** The search that `focus` answers. The view scrolls again for each new one. */
  search?: string;
}

/** Pans by the browser's own scrolling, so that touch, the arrow keys and Tab work without help. */
export function Viewport({ width, height, focus, others, search, children }: Props) {
  const pane = useRef<HTMLDivElement>(null);
  const [zoom, setZoom] = useState(1);
  const centre = useRef<Point | undefined>(undefined);
  const grip = useRef<Point | undefined>(undefined);

  const fitting = () => Math.min(1, ((pane.current?.clientWidth ?? width) - 1) / width);
  function zoomTo(wanted: number) {
    if (!pane.current) return;
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = pane.current;
    centre.current = { x: (scrollLeft + clientWidth / 2) / zoom, y: (scrollTop + clientHeight / 2) / zoom };
    setZoom(Math.min(LARGEST, Math.max(SMALLEST, wanted)));
  }
  function scrollToCentre(scale: number) {
    const [element, at] = [pane.current, centre.current];
    if (element && at)
      element.scrollTo(at.x * scale - element.clientWidth / 2, at.y * scale - element.clientHeight / 2);
  }
  function showFocus(scale: number) {
    if (!pane.current || !focus) return;
    const view = { width: pane.current.clientWidth / scale, height: pane.current.clientHeight / scale };
    centre.current = middleOfView(focus, others, view, { width, height });
    setZoom(scale);
    scrollToCentre(scale);
  }
  useLayoutEffect(() => {
    if (search) showFocus(zoom);
  }, [search]);
  useLayoutEffect(() => showFocus(Math.max(LEGIBLE, fitting())), []);
  useLayoutEffect(() => scrollToCentre(zoom), [zoom]);

  function take(event: PointerEvent) {
    const onBackground = event.target !== pane.current && !(event.target as Element).closest("a");
    if (event.pointerType !== "mouse" || event.button !== 0 || !onBackground) return;
    grip.current = { x: event.clientX, y: event.clientY };
    pane.current?.setPointerCapture(event.pointerId);
  }
  function drag({ clientX: x, clientY: y }: PointerEvent) {
    if (!grip.current) return;
    pane.current?.scrollBy(grip.current.x - x, grip.current.y - y);
    grip.current = { x, y };
  }
  function release() {
    grip.current = undefined;
  }
  function wheel(event: WheelEvent) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoomTo(zoom * STEP ** (-event.deltaY / 100));
  }
  const fitAll = () => zoomTo(Math.min(fitting(), (pane.current?.clientHeight ?? height) / height));
  return (
    <div class="viewport">
      <div
        ref={pane}
        class="pane"
        onPointerDown={take}
        onPointerMove={drag}
        onLostPointerCapture={release}
        onWheel={wheel}
      >
        <div class="extent" style={{ width: `${width * zoom}px`, height: `${height * zoom}px` }}>
          <div class="plane" style={{ width: `${width}px`, height: `${height}px`, transform: `scale(${zoom})` }}>
            {children}
          </div>
        </div>
      </div>
      <div class="choice zoom">
        <button type="button" aria-label="Zoom out" onClick={() => zoomTo(zoom / STEP)}>
          <Icon name="minus" />
        </button>
        <button type="button" onClick={fitAll}>
          Fit
        </button>
        <button type="button" aria-label="Zoom in" onClick={() => zoomTo(zoom * STEP)}>
          <Icon name="plus" />
        </button>
      </div>
    </div>
  );
}
