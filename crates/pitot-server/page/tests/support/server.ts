import { type ChildProcess, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { expect } from "@playwright/test";

export const PAGE = resolve(import.meta.dirname, "../..");
export const REPOSITORY = resolve(PAGE, "../../..");

const BINARY = process.env.PITOT_BIN ?? join(REPOSITORY, "target/debug/pitot");
const OFTEN = { intervals: [50] };

export const runPath = (dag: string, run: string) => `/dags/${dag}/runs/${encodeURIComponent(run)}`;

/** A real `pitot up`, on a free port, with a copy of a folder of `tests/projects` for its DAGs. */
export class Server {
  readonly token = randomBytes(24).toString("hex");
  private readonly root = mkdtempSync(join(tmpdir(), "pitot-page-"));
  private address = "127.0.0.1:0";
  private process?: ChildProcess;

  constructor(project?: string) {
    mkdirSync(join(this.root, "dags"));
    if (project) cpSync(join(PAGE, "tests/projects", project), join(this.root, "dags"), { recursive: true });
  }

  get url() {
    return `http://${this.address}`;
  }

  /** A later start takes the same port. */
  async start(variables: Record<string, string> = {}) {
    const noMetadataServer = {
      AWS_EC2_METADATA_DISABLED: "true",
      GCE_METADATA_HOST: "127.0.0.1:0",
      AZURE_POD_IDENTITY_AUTHORITY_HOST: "http://127.0.0.1:0",
    };
    const env = { PATH: process.env.PATH, PITOT_TOKEN: this.token, ...noMetadataServer, ...variables };
    const args = ["up", "--dags", "dags", "--state", "state", "--listen", this.address, "--grace", "0s"];
    this.process = spawn(BINARY, args, { cwd: this.root, env, stdio: ["ignore", "ignore", "pipe"] });
    let log = "";
    this.process.stderr?.on("data", (text) => {
      log += text;
    });
    await once(this.process, "spawn");
    await expect(async () => {
      expect(this.process?.exitCode, log).toBeNull();
      this.address = readFileSync(join(this.root, "state/address"), "utf8").trim().replace("http://", "");
      expect((await fetch(`${this.url}/healthz`)).ok, log).toBe(true);
    }).toPass({ ...OFTEN, timeout: 30_000 });
    return this;
  }

  async stop() {
    if (!this.process?.kill()) return;
    await once(this.process, "exit");
  }

  async remove() {
    await this.stop();
    rmSync(this.root, { recursive: true, force: true });
  }

  /** Writes a file below the DAG folder. */
  write(path: string, text = "") {
    const file = join(this.root, "dags", path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, text);
  }

  async call(method: string, path: string, body?: unknown) {
    const headers = { Authorization: `Bearer ${this.token}` };
    const response = await fetch(`${this.url}/api/v1${path}`, { method, headers, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`${method} ${path}: ${await response.text()}`);
    return response.json();
  }

  get = (path: string) => this.call("GET", path);
  post = (path: string, body: unknown = {}) => this.call("POST", path, body);

  /** Waits until the answer of `path` holds `wanted`. */
  async until(path: string, wanted: Record<string, unknown>) {
    await expect.poll(() => this.get(path).catch((error) => ({ error })), OFTEN).toMatchObject(wanted);
  }

  /** Starts a run and waits until it holds `wanted`. Gives its path, which is the same in the API and the page. */
  async run(dag: string, run_id: string, wanted: Record<string, unknown>, conf?: object) {
    await this.post(`/dags/${dag}/runs`, { run_id, conf });
    await this.until(runPath(dag, run_id), wanted);
    return runPath(dag, run_id);
  }
}
