// Bundles the console, and writes it as the C++ file that defines ConsoleFiles().
// usage: node bundle.js OUTPUT.cc, in a folder that has the packages installed.

import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, extname, join, resolve } from "node:path";
import { argv } from "node:process";
import { fileURLToPath, URL } from "node:url";

const SOURCE = fileURLToPath(new URL(".", import.meta.url));
const LIBRARIES = ["preact", "uplot"];
const CONTENT_TYPES = {
  ".css": "text/css; charset=utf-8",
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".svg": "image/svg+xml",
  ".txt": "text/plain; charset=utf-8",
};

function compile() {
  const esbuild = createRequire(resolve("package.json"))("esbuild");
  const { outputFiles } = esbuild.buildSync({
    entryPoints: { console: join(SOURCE, "src/main.tsx") },
    // An alias is looked up in the working folder, so packages beside the sources play no part.
    alias: Object.fromEntries(LIBRARIES.map((name) => [name, name])),
    banner: { js: "/*! Includes Preact and uPlot. Their licences are in licenses.txt, beside this file. */" },
    bundle: true,
    minify: true,
    outdir: ".",
    target: "es2022",
    write: false,
  });
  return outputFiles.map((file) => [basename(file.path), file.contents]);
}

function staticFiles() {
  const folder = join(SOURCE, "static");
  const names = readdirSync(folder).filter((name) => extname(name) in CONTENT_TYPES);
  return names.sort().map((name) => [name, readFileSync(join(folder, name))]);
}

function licenses() {
  const notices = LIBRARIES.map((name) => {
    const read = (file) => readFileSync(join("node_modules", name, file), "utf8");
    return `${name} ${JSON.parse(read("package.json")).version}\n\n${read("LICENSE")}`;
  });
  writeFileSync("licenses.txt", ["Quorate's web console includes these libraries.\n", ...notices].join("\n\n"));
  return ["licenses.txt", readFileSync("licenses.txt")];
}

function toInitializer([name, bytes]) {
  const escaped = Array.from(bytes, (byte) => `\\${byte.toString(8)}`).join("");
  return `      {"${name}", "${CONTENT_TYPES[extname(name)]}", {"${escaped}", ${bytes.length}}},`;
}

writeFileSync(
  argv[2],
  `// Written by broker/management/console/bundle.js.
#include "broker/management/http/console_files.h"

std::span<const quorate::management::ConsoleFile> quorate::management::ConsoleFiles() {
  static constexpr ConsoleFile kFiles[] = {
${[...compile(), ...staticFiles(), licenses()].map(toInitializer).join("\n")}
  };
  return kFiles;
}
`,
);
