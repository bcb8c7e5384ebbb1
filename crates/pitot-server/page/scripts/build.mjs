// Writes the four files that the server embeds. The same sources and lock file give the same bytes.
import { copyFile, readFile } from "node:fs/promises";
import { build } from "esbuild";

// dagre's build has graphlib inside it.
const bundled = ["preact", "openapi-fetch", "@dagrejs/dagre", "@dagrejs/graphlib"];
const notices = await Promise.all(
  bundled.map(async (name) => `${name}\n\n${(await readFile(`node_modules/${name}/LICENSE`, "utf8")).trim()}`),
);

await build({
  entryPoints: ["src/main.tsx", "src/styles/index.css"].map((path) => ({ in: path, out: "app" })),
  outdir: "dist",
  bundle: true,
  minify: true,
  format: "iife",
  target: ["chrome123", "firefox121", "safari17.5"],
  legalComments: "none",
  footer: { js: `/*! This file includes:\n\n${notices.join("\n\n---\n\n")}\n*/` },
  logLevel: "warning",
});
await Promise.all(["index.html", "icon.svg"].map((name) => copyFile(`static/${name}`, `dist/${name}`)));
