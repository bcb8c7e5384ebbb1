import { render } from "preact";
import { App } from "./shell/app";
import { applyTheme } from "./shell/theme";
import { DialogHost } from "./ui/dialog";

applyTheme();
// A dialog lies outside the app, so that what was typed into it outlives the session.
render(
  <>
    <App />
    <DialogHost />
  </>,
  document.getElementById("app") ?? document.body,
);
