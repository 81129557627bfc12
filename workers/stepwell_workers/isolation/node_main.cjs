// A Node function's process. It loads the handler, then runs one call at a time as Lambda does.
// Its arguments are the socket to the worker, the runtime's name and the layers' folders.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");
const net = require("node:net");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const util = require("node:util");

const [descriptor, runtime, ...layers] = process.argv.splice(2);
const root = process.env.LAMBDA_TASK_ROOT;
// NODE_PATH ends with the function's own folder, as on Lambda.
const libraries = process.env.NODE_PATH.split(path.delimiter).slice(0, -1);
const RETURNED = "=", RAISED = "!", FATAL = "#";
const version = parseInt(runtime.slice("nodejs".length)); // It is NaN for a `--function`.

const worker = new net.Socket({ fd: Number(descriptor), readable: true, writable: true });
const writeLog = process.stderr.write.bind(process.stderr);
let requestId, onIdle, isBusy = true;

function send(kind, json) {
  isBusy = false;
  onIdle = undefined;
  worker.ref();
  worker.write(`${kind}${json}\n`);
}

// Before Node.js 24, Lambda takes anything with an Error's fields as one, and so reports its name.
function isError(error) {
  const hasFields = ["name", "message", "stack"].every((key) => typeof error?.[key] === "string");
  return (hasFields && !(version >= 24)) || util.types.isNativeError(error) || error instanceof Error;
}

function describe(error) {
  const report = isError(error)
    ? { errorType: error.name, errorMessage: error.message, trace: String(error.stack).split("\n") }
    : { errorType: typeof error, errorMessage: util.format("%s", error), trace: [] };
  return JSON.stringify(report);
}

function named(name, message, cause) {
  const error = Object.assign(new Error(message), { name });
  error.stack = `${name}: ${cause?.stack ?? message}`;
  return error;
}

function die(error) {
  console.error("Uncaught Exception", describe(error));
  if (!isBusy) process.exit(128);
  send(FATAL, describe(error));
}

function logAsLambdaDoes() {
  for (const method of ["log", "trace", "debug", "info", "warn", "error", "fatal"]) {
    const level = method === "log" ? "INFO" : method.toUpperCase();
    console[method] = (...values) =>
      writeLog(`${new Date().toISOString()}\t${requestId}\t${level}\t${util.format(...values)}\n`);
  }
}

// On Lambda the layers are merged into /opt, and code may name their files there.
function inLayers(request, resolve) {
  for (const layer of request.startsWith("/opt/") ? [...layers].reverse() : []) {
    try {
      return resolve(path.join(layer, request.slice("/opt/".length)));
    } catch {}
  }
  return resolve(request);
}

function findLayersFiles() {
  const resolve = Module._resolveFilename;
  Module._resolveFilename = (request, ...rest) =>
    inLayers(request, (file) => resolve.call(Module, file, ...rest));
}

// Unlike Node, Lambda lets `import` search NODE_PATH.
function findLayersModules() {
  const hook = `
    const [layers, parents] = ${JSON.stringify([
      [...layers].reverse().map((layer) => pathToFileURL(layer).href),
      libraries.map((folder) => pathToFileURL(folder).href),
    ])};
    export async function resolve(specifier, context, next) {
      const parentURL = context.parentURL;
      const others = specifier.startsWith("/opt/")
        ? layers.map((layer) => [layer + specifier.slice("/opt".length), parentURL])
        : /^[./]/.test(specifier) ? [] : parents.map((parent) => [specifier, parent]);
      let first;
      for (const [name, from] of [[specifier, parentURL], ...others]) {
        try {
          return await next(name, { ...context, parentURL: from });
        } catch (error) {
          first ??= error;
        }
      }
      throw first;
    }`;
  Module.register(`data:text/javascript,${encodeURIComponent(hook)}`);
}

// On Lambda nothing lies above the function's folder, so the search ends there.
function manifestOf(file) {
  for (let folder = path.dirname(file); ; folder = path.dirname(folder)) {
    const manifest = path.join(folder, "package.json");
    if (fs.existsSync(manifest)) return manifest;
    if (folder === root || folder === path.dirname(folder)) return undefined;
  }
}

function isEsModule(file) {
  const manifest = file.endsWith(".js") && manifestOf(file);
  return manifest ? require(manifest).type === "module" : file.endsWith(".mjs");
}

// Node would take `"type": "module"` from the project around the function, as around `cdk.out`.
function ignoreOuterManifests() {
  const load = Module._extensions[".js"];
  Module._extensions[".js"] = (module, file) =>
    file.endsWith(".js") && file.startsWith(root + path.sep) && !manifestOf(file)
      ? module._compile(fs.readFileSync(file, "utf8"), file)
      : load(module, file);
}

// TypeScript is bundled in memory by the project's own esbuild, as `sam build` would bundle it.
function requireTypeScript(file) {
  let esbuild;
  try {
    esbuild = Module.createRequire(file)("esbuild");
  } catch {
    const advice = `Run \`npm install --save-dev esbuild\` in ${root}, or \`sam build\`.`;
    throw named("Runtime.ImportModuleError", `${path.basename(file)} is TypeScript. ${advice}`);
  }
  const options = { bundle: true, write: false, platform: "node", packages: "external" };
  const built = esbuild.buildSync({ ...options, entryPoints: [file], external: ["/opt/*"] });
  const bundle = new Module(file);
  bundle.filename = file;
  bundle.paths = Module._nodeModulePaths(path.dirname(file));
  bundle._compile(built.outputFiles[0].text, `${file}.cjs`);
  return bundle.exports;
}

// A handler may be a library's or a layer's, as those of monitoring tools are.
function inLibraries(name) {
  try {
    return Module.createRequire(path.join(root, "index.js")).resolve(name);
  } catch {}
}

async function loadModule(name) {
  const base = path.resolve(root, name);
  const file = ["", ".js", ".mjs", ".cjs", ".ts", ".mts", "/index.js"]
    .map((suffix) => base + suffix)
    .find((each) => fs.statSync(each, { throwIfNoEntry: false })?.isFile()) ?? inLibraries(name);
  if (!file) {
    const advice = `There is no ${base}.js. If the project has a build step, run it.`;
    throw named("Runtime.ImportModuleError", `Error: Cannot find module '${name}'. ${advice}`);
  }
  if (/\.m?ts$/.test(file)) return requireTypeScript(file);
  if (!isEsModule(file)) return require(file);
  if (libraries.length) findLayersModules();
  return import(pathToFileURL(file));
}

function explainLoadError(error) {
  if (error instanceof SyntaxError) return named("Runtime.UserCodeSyntaxError", `${error}`, error);
  if (!/^(ERR_)?MODULE_NOT_FOUND$/.test(error?.code)) return error;
  const library = /Cannot find (?:module|package) '((?:@[^/']+\/)?[\w][^/']*)/.exec(error.message);
  const advice = library ? ` Run \`npm install ${library[1]}\` in ${root}.` : "";
  return named("Runtime.ImportModuleError", `${`${error}`.split("\n")[0]}.${advice}`, error);
}

async function loadHandler(text) {
  const parts = /^((?:.*\/)?[^./]+)\.(.+)$/.exec(text);
  if (!parts) throw named("Runtime.MalformedHandlerName", `Bad handler '${text}'`);
  const exports = await loadModule(parts[1]).catch((error) => {
    throw explainLoadError(error);
  });
  const handler = parts[2].split(".").reduce((parent, key) => parent?.[key], exports);
  if (typeof handler === "function") return handler;
  const problem = handler === undefined ? "is undefined or not exported" : "is not a function";
  throw named("Runtime.HandlerNotFound", `${text} ${problem}`);
}

// From Node.js 24, Lambda answers with whatever a handler returns. Before, it takes only a promise.
function isAnswer(result) {
  return Number.isNaN(version) ? result !== undefined : version >= 24;
}

function invoke(handler, call) {
  const deadline = Date.now() + call.remaining;
  let isSettled = false;
  function settle(failed, value) {
    if (isSettled || !isBusy) return;
    isSettled = true;
    if (failed) {
      console.error("Invoke Error", describe(value));
      return send(RAISED, describe(value));
    }
    try {
      send(RETURNED, JSON.stringify(value) ?? "null");
    } catch (error) {
      send(RAISED, describe(new Error("Unable to stringify response body", { cause: error })));
    }
  }
  const done = (error, result) => (error == null ? settle(false, result) : settle(true, error));
  function callback(error, result) {
    if (error != null || !context.callbackWaitsForEmptyEventLoop) return done(error, result);
    if (!isSettled) onIdle = () => settle(false, result);
  }
  const context = {
    ...call.context,
    functionName: process.env.AWS_LAMBDA_FUNCTION_NAME,
    memoryLimitInMB: process.env.AWS_LAMBDA_FUNCTION_MEMORY_SIZE,
    logGroupName: process.env.AWS_LAMBDA_LOG_GROUP_NAME,
    callbackWaitsForEmptyEventLoop: true,
    getRemainingTimeInMillis: () => Math.max(0, deadline - Date.now()),
    succeed: (result) => done(null, result),
    fail: (error) => done(error ?? "handled"),
    done,
  };
  requestId = context.awsRequestId;
  isBusy = true;
  // The socket must not count as work, or Node could never tell us that the call has none left.
  worker.unref();
  onIdle = () => settle(false, null);
  try {
    const result = handler(call.event, context, callback);
    if (typeof result?.then === "function") {
      result.then((value) => settle(false, value), (error) => settle(true, error));
    } else if (handler.length < 3 && isAnswer(result)) {
      settle(false, result);
    }
  } catch (error) {
    settle(true, error);
  }
}

function serve(handler) {
  let received = "";
  worker.setEncoding("utf8").on("data", (text) => {
    received += text;
    if (text.endsWith("\n")) {
      const call = JSON.parse(received);
      received = "";
      invoke(handler, call);
    }
  });
  send(RETURNED, "null");
}

// A terminal or a service manager signals the whole worker, which then lets its calls finish.
process.on("SIGINT", () => {}).on("SIGTERM", () => {});
process.on("beforeExit", () => onIdle?.());
process.on("uncaughtException", die);
process.on("unhandledRejection", (reason) =>
  die(named("Runtime.UnhandledPromiseRejection", util.format("%s", reason?.toString?.()), reason)));
logAsLambdaDoes();
ignoreOuterManifests();
if (layers.length) findLayersFiles();
loadHandler(process.env._HANDLER).then(serve, (error) => send(FATAL, describe(error)));
