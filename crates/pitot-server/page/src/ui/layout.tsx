import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { ApiError } from "../api/client";
import type { Query } from "../api/query";
import { here, type Params } from "../router";

export interface Parent {
  children?: ComponentChildren;
}

interface HeaderProps extends Parent {
  title: string;
  trail?: [label: string, href: string][];
  badge?: ComponentChildren;
  about?: ComponentChildren;
}

/** A view's heading. Its children are the view's actions. */
export function Header({ title, trail, badge, about, children }: HeaderProps) {
  useEffect(() => {
    document.title = `${title} · Pitot`;
  }, [title]);
  return (
    <header class="header">
      <div>
        {trail && (
          <nav class="trail" aria-label="Breadcrumb">
            {trail.map(([label, href]) => (
              <a key={href} href={href}>
                {label}
              </a>
            ))}
          </nav>
        )}
        <div class="row">
          <h1>{title}</h1>
          {badge}
        </div>
        {about && <p class="about">{about}</p>}
      </div>
      <div class="row">{children}</div>
    </header>
  );
}

export const Card = ({ title, aside, children }: Parent & { title?: string; aside?: ComponentChildren }) => (
  <section class="card" aria-label={title}>
    {title && (
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
    )}
    {children}
  </section>
);

export const Empty = ({ title, children }: Parent & { title: string }) => (
  <div class="empty">
    <strong>{title}</strong>
    {children && <p>{children}</p>}
  </div>
);

/** Says what has been left out. */
export const Note = ({ children }: Parent) => <p class="note">{children}</p>;

export const Failure = ({ children }: Parent) => (
  <p class="failure" role="alert">
    {children}
  </p>
);

export function Loaded<T>({ query, children }: { query: Query<T>; children: (data: T) => ComponentChildren }) {
  const { data, error } = query;
  // An outage has a banner of its own.
  const told = data !== undefined && error instanceof ApiError && error.status === 0;
  return (
    <>
      {error && !told && <Failure>{error.message}</Failure>}
      {data !== undefined ? children(data) : !error && <p class="loading">Loading…</p>}
    </>
  );
}

/** The tab that a link names, or else the first. */
export const pick = <Tabs extends object>(tabs: Tabs, wanted = "") =>
  (Object.hasOwn(tabs, wanted) ? wanted : Object.keys(tabs)[0]) as keyof Tabs & string;

interface TabsProps {
  param: string;
  tabs: Record<string, string>;
  open: string;
  /** Parameters that mean nothing in another tab. */
  reset?: Params;
}

export const Tabs = ({ param, tabs, open, reset }: TabsProps) => (
  <nav class="tabs" aria-label={`${param}s`}>
    {Object.entries(tabs).map(([name, label]) => (
      <a key={name} href={here({ ...reset, [param]: name })} aria-current={name === open}>
        {label}
      </a>
    ))}
  </nav>
);

/** Names and values. Those without a value are left out. */
export const Facts = ({ facts }: { facts: [name: string, value: ComponentChildren][] }) => (
  <dl class="facts">
    {facts
      .filter(([, value]) => value != null && value !== false && value !== "")
      .map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
  </dl>
);

export const Value = ({ value }: { value: unknown }) => (
  <pre class="value">{typeof value === "string" ? value : JSON.stringify(value, null, 2)}</pre>
);

export const valueIfAny = (value?: object | null) => value && Object.keys(value).length > 0 && <Value value={value} />;
