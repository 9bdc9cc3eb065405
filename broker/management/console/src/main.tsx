import { render } from "preact";
import "uplot/dist/uPlot.min.css";
import { App } from "./shell/App";
import "./styles/theme.css";
import "./styles/controls.css";
import "./styles/shell.css";
import "./styles/content.css";
import "./styles/pages.css";

render(<App />, document.getElementById("console") as HTMLElement);
