import { useQuery } from "../api/query";
import * as read from "../api/reads";
import type { Schemas } from "../api/types";
import { count } from "../format";
import { here, useParams } from "../router";
import { Icon } from "../ui/icon";
import { Card, Loaded, Note } from "../ui/layout";
import { wallTime, zone, zoneLabel } from "../zone";

type Day = Schemas["CalendarDay"];
type Hour = Schemas["CalendarHour"];

const HOUR_MS = 3_600_000;
const WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
/** How many days each key moves the focus. */
const STEPS: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -7, ArrowDown: 7 };

const firstOf = (month: string) => new Date(`${month}-01T00:00:00Z`);
const monthName = (month: string) =>
  firstOf(month).toLocaleDateString("en", { month: "long", year: "numeric", timeZone: "UTC" });

function monthAfter(month: string, months: number) {
  const first = firstOf(month);
  first.setUTCMonth(first.getUTCMonth() + months);
  return first.toISOString().slice(0, 7);
}

/** An hour is not missing before it has ended. */
const isMissing = ({ arrived, start }: Hour) => !arrived && Date.parse(start) + HOUR_MS <= Date.now();

function standingOf({ arrived, hours, end }: Day) {
  const got = hours.filter((hour) => hour.arrived).length;
  if (arrived) return { tone: "good", mark: <Icon name="check" />, text: "the whole day has arrived" };
  if (got === 0) return { tone: "calm", mark: null, text: Date.parse(end) <= Date.now() ? "no event" : "not due yet" };
  const tone = got === hours.length ? "good" : hours.some(isMissing) ? "warn" : "busy";
  return { tone, mark: `${got}/${hours.length}`, text: `${got} of ${count(hours.length, "hour")}` };
}

function moveFocus(event: KeyboardEvent & { currentTarget: HTMLElement }) {
  const step = STEPS[event.key];
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  const links = [...(event.currentTarget.closest("table")?.querySelectorAll<HTMLElement>("a") ?? [])];
  links[links.indexOf(event.currentTarget) + step]?.focus();
}

/** The month has one stop for Tab, and the arrow keys go from day to day. */
function Month({ month, days, chosen }: { month: string; days: Day[]; chosen?: Day }) {
  const blanks = (firstOf(month).getUTCDay() + 6) % 7;
  const weeks = Array.from({ length: Math.ceil((blanks + days.length) / 7) }, (_, week) => week);
  const cell = (day?: Day) => {
    if (!day) return null;
    const { tone, mark, text } = standingOf(day);
    return (
      <a
        class={tone}
        href={here({ month, day: day.day })}
        aria-label={`${day.day}: ${text}`}
        aria-current={day === chosen}
        tabIndex={day === (chosen ?? days[0]) ? 0 : -1}
        onKeyDown={moveFocus}
      >
        <span>{Number(day.day.slice(-2))}</span>
        <small>{mark}</small>
      </a>
    );
  };
  return (
    <table class="month" aria-label={monthName(month)}>
      <thead>
        <tr>
          {WEEKDAYS.map((name) => (
            <th key={name} scope="col">
              {name}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {weeks.map((week) => (
          <tr key={week}>
            {WEEKDAYS.map((name, at) => (
              <td key={name}>{cell(days[7 * week + at - blanks])}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

const eventsOf = (partition: string) => here({ partition, cursor: null });

function HourMark({ hour }: { hour: Hour }) {
  const clock = wallTime(hour.start).slice(11, 16);
  // On the day when clocks go back, only the zone's name tells two hours apart.
  const name = `${clock} ${zoneLabel(hour.start)}`;
  return hour.arrived ? (
    <a class="good" href={eventsOf(hour.partition)} aria-label={`Events of ${name}`} title={hour.partition}>
      {clock}
    </a>
  ) : (
    <span class={isMissing(hour) ? "warn missing" : "calm"} title={hour.partition}>
      {clock}
    </span>
  );
}

function DayDetail({ day }: { day: Day }) {
  const missing = day.arrived ? [] : day.hours.filter(isMissing);
  return (
    <>
      <p>
        <strong>{day.day}</strong>: {standingOf(day).text}. {day.arrived && <a href={eventsOf(day.day)}>Its events</a>}
      </p>
      {missing.length > 0 && <p>Missing: {missing.map(({ partition }) => partition).join(", ")}</p>}
      <ul class="hours">
        {day.hours.map((hour) => (
          <li key={hour.start}>
            <HourMark hour={hour} />
          </li>
        ))}
      </ul>
    </>
  );
}

const MonthChooser = ({ month }: { month: string }) => (
  <nav class="row" aria-label="Months">
    <span class="muted">
      {monthName(month)}, {zone.get()}
    </span>
    <a class="button small" href={here({ month: monthAfter(month, -1), day: null })}>
      Earlier
    </a>
    <a class="button small" href={here({ month: monthAfter(month, 1), day: null })}>
      Later
    </a>
  </nav>
);

/** Shows the days and hours that a dataset has. It shows nothing if the dataset's partitions name none. */
export function PartitionCalendar({ dataset }: { dataset: string }) {
  const params = useParams();
  const query = useQuery(read.partitions, { dataset, month: params.month, timezone: zone.use() });
  const month = query.data?.month;
  if (!month && !(params.month && query.error)) return null;
  return (
    <Card title="Partitions" aside={month && <MonthChooser month={month} />}>
      <Loaded query={query}>
        {({ days, truncated }) => {
          const chosen = days.find(({ day }) => day === params.day);
          return (
            <>
              <div class="calendar">
                {month && <Month month={month} days={days} chosen={chosen} />}
                <div class="stack" aria-live="polite">
                  {chosen ? <DayDetail day={chosen} /> : <p class="muted">Choose a day to see its hours.</p>}
                </div>
              </div>
              {truncated && <Note>This month has too many partitions, so its later ones are not shown.</Note>}
            </>
          );
        }}
      </Loaded>
    </Card>
  );
}
