// Bundles each src/NAME/index.ts, with the CSS that it imports, to the Python package's static/NAME.js and NAME.css.
// `node build.mjs [NAME...]` writes the bundles; with `--check` it fails if the committed ones differ.
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const root = fileURLToPath(new URL(".", import.meta.url));
const outdir = join(root, "../opscope/views/static");
const checking = process.argv.includes("--check");
const chosen = process.argv.slice(2).filter((argument) => argument !== "--check");
const entry = (name) => join(root, "src", name, "index.ts");
const names = chosen.length ? chosen : readdirSync(join(root, "src")).filter((name) => existsSync(entry(name)));

const { outputFiles, metafile } = await build({
  absWorkingDir: root,
  entryPoints: names.map((name) => ({ in: entry(name), out: name })),
  outdir,
  bundle: true,
  format: "esm",
  target: "es2022",
  // A bundle is sent to the browser again with every widget.
  minify: true,
  metafile: true,
  write: false,
});

const faults = Object.keys(metafile.inputs)
  .filter((input) => input.includes("node_modules"))
  .map((input) => `${input} is third-party code, which bundles must not hold`);

if (checking) {
  for (const { path, text } of outputFiles) {
    if (!existsSync(path) || readFileSync(path, "utf8") !== text) {
      faults.push(`static/${basename(path)} is stale: run \`npm run build\``);
    }
  }
  if (!chosen.length) {
    const built = new Set(outputFiles.map(({ path }) => basename(path)));
    const orphans = readdirSync(outdir).filter((file) => !built.has(file));
    faults.push(...orphans.map((file) => `static/${file} has no source: delete it`));
  }
} else if (!faults.length) {
  mkdirSync(outdir, { recursive: true });
  for (const { path, text } of outputFiles) writeFileSync(path, text);
}

for (const fault of faults) console.error(fault);
process.exitCode = faults.length ? 1 : 0;
