import { words } from "../format";
import { Icon } from "../ui/icon";
import { BROWSER, browserZone, chooseZone, zone, zoneChoice } from "../zone";

const OTHERS = Intl.supportedValuesOf("timeZone").filter((name) => name !== "UTC");

const placeOf = (name: string) => words(name.slice(name.lastIndexOf("/") + 1));

/** A closed `select` would cut a long name, so it lies unseen over a text that can wrap. */
export const ZonePicker = () => (
  <label class="zone">
    <Icon name="clock" />
    <span aria-hidden="true">Time zone: {placeOf(zone.use())}</span>
    <select aria-label="Time zone" value={zoneChoice.use()} onChange={(event) => chooseZone(event.currentTarget.value)}>
      <option value="UTC">UTC</option>
      <option value={BROWSER}>This browser's: {browserZone()}</option>
      {OTHERS.map((name) => (
        <option key={name} value={name}>
          {name}
        </option>
      ))}
    </select>
  </label>
);
