import { Icon } from "../ui/icon";
import { BROWSER, browserZone, chooseZone, zoneChoice } from "../zone";

const OTHERS = Intl.supportedValuesOf("timeZone").filter((name) => name !== "UTC");

export const ZonePicker = () => (
  <label class="zone">
    <Icon name="clock" />
    <select aria-label="Time zone" value={zoneChoice.use()} onChange={(event) => chooseZone(event.currentTarget.value)}>
      <option value="UTC">Time zone: UTC</option>
      <option value={BROWSER}>This browser's: {browserZone()}</option>
      {OTHERS.map((name) => (
        <option key={name} value={name}>
          {name}
        </option>
      ))}
    </select>
  </label>
);
