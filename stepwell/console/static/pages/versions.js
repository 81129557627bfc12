// A machine's versions and aliases, and what differs between two of its definitions.

import { aws, may, own } from "../api.js";
import { fill, h, update } from "../dom.js";
import { routing, when } from "../format.js";
import { Poll } from "../live.js";
import { button, dialog, empty, field, pager, select, table } from "../widgets.js";

const PAGE = 25;
const LATEST = ""; // In place of a version's number.
const LAST_MOVE = /\[version (\d+) after (\d+)\]$/; // As the client's `roll_out` records it.
const LINE_STATUSES = { "+": "succeeded", "-": "failed", "@": "pending" };

const versionName = (number) => (number === LATEST ? "The latest definition" : `Version ${number}`);
const numberOrLatest = (text) => Number(text) || undefined;
const quiet = (label, action) => button(label, action, { class: "quiet" });

export class Versions {
  element = h("div.stack");
  #pages = pager(() => this.refresh(), "versions");

  constructor({ stateMachineArn }, signal) {
    this.arn = stateMachineArn;
    this.refresh = new Poll(signal, 5, this.#read, this.#show).refresh;
  }

  /** Each dialog reads this afresh, so that it never proposes a change to an older routing. */
  #read = () => own("ListVersionsAndAliases", { stateMachineArn: this.arn });

  #show = ({ versions, aliases }) => {
    const first = this.#pages.token() ?? 0;
    const published = versions.some((version) => version.latest);
    const edit = (label, action) => may("edit") && button(label, action);
    const section = (title, ...actions) =>
      h("div.heading", { "data-key": title }, h("h2", title), h("div.row.end", actions));
    update(
      this.element,
      section("Aliases", versions.length > 0 && edit("New alias", () => this.#route())),
      aliases.length
        ? table(this.#aliasColumns(versions), aliases)
        : empty("No aliases", "An alias, such as live, sends starts to one version or two."),
      section(
        "Versions",
        versions.length > 0 && !published && h("span.muted", "The latest is not published."),
        versions.length > 0 && button("Compare", () => this.#compare(versions[0].number, LATEST)),
        !published && edit("Publish", () => this.#publish()),
      ),
      versions.length
        ? table(this.#columns(versions, aliases), versions.slice(first, first + PAGE), numberOf)
        : empty("No versions", "A version is a copy of the definition that never changes."),
      this.#pages.render(first + PAGE < versions.length && first + PAGE),
    );
  };

  #aliasColumns = (versions) => ({
    Alias: ({ name, description }) => [name, description && h("div.muted", description)],
    Runs: routing,
    Changed: ({ updateDate }) => when(updateDate),
    "#": (alias) =>
      may("edit") && [
        quiet("Route", () => this.#route(alias.name)),
        previous(alias, versions) && quiet("Roll back", () => this.#rollBack(alias.name)),
        quiet("Delete", () => this.#deleteAlias(alias.name)),
      ],
  });

  #columns = (versions, aliases) => {
    const users = (number) =>
      aliases.filter(({ routes }) => routes.some(({ version }) => version === number));
    return {
      Version: ({ number, latest }) => [number, " ", latest && h("span.badge", "Latest")],
      Description: ({ description }) => description,
      Aliases: ({ number }) => users(number).map(({ name }) => name).join(", "),
      Published: ({ creationDate }) => when(creationDate),
      "#": ({ number, latest }) => {
        const before = versions.find((other) => other.number < number);
        return [
          before && quiet("Changes", () => this.#compare(before.number, number)),
          may("edit") && !latest && quiet("Restore", () => this.#restore(number)),
          may("edit") && !users(number).length && quiet("Delete", () => this.#delete(number)),
        ];
      },
    };
  };

  async #difference(old, later) {
    const request = { oldVersion: numberOrLatest(old), newVersion: numberOrLatest(later) };
    const { lines } = await own("DescribeDifference", { stateMachineArn: this.arn, ...request });
    if (!lines.length) return h("p.muted", "The two definitions are the same.");
    const line = (text) => h("span", { "data-status": LINE_STATUSES[text[0]] }, `${text}\n`);
    return h("pre.diff", { tabindex: 0 }, lines.map(line));
  }

  async #compare(old, later) {
    const [{ versions }, first] = await Promise.all([this.#read(), this.#difference(old, later)]);
    const options = [LATEST, ...versions.map(numberOf)].map((each) => [each, versionName(each)]);
    const lines = h("div", first);
    const redraw = async () => {
      const asked = [from.value, to.value];
      const difference = await this.#difference(...asked);
      if (asked.join() === [from.value, to.value].join()) fill(lines, difference);
    };
    const [from, to] = [old, later].map((chosen) => select(options, chosen, redraw));
    dialog("Compare definitions", [h("div.row", field("From", from), field("To", to)), lines]);
  }

  async #publish() {
    const { versions, revisionId } = await this.#read();
    const body = [
      versions.length > 0 && (await this.#difference(versions[0].number, LATEST)),
      field("Description", h("input", { name: "description", maxlength: 256 })),
    ];
    // The revision makes the server refuse a definition other than the one that is shown.
    const publish = ({ description }) =>
      this.#change("PublishStateMachineVersion", {
        stateMachineArn: this.arn,
        revisionId,
        description: description || undefined,
      });
    dialog("Publish the latest definition", body, "Publish", publish);
  }

  async #restore(number) {
    const describe = (stateMachineArn) => aws("DescribeStateMachine", { stateMachineArn });
    // This is read before the difference, so the server refuses any change that was not shown.
    const { definition: ifDefinition } = await describe(this.arn);
    const [{ definition }, difference] = await Promise.all([
      describe(`${this.arn}:${number}`),
      this.#difference(LATEST, number),
    ]);
    const text = "It replaces the latest definition. Aliases and running executions do not change.";
    const restore = () =>
      this.#change("UpdateStateMachine", { stateMachineArn: this.arn, definition, ifDefinition });
    dialog(`Restore version ${number}?`, [h("p", text), difference], "Restore", restore, "danger");
  }

  async #rollBack(name) {
    const { versions, aliases } = await this.#read();
    const alias = aliases.find((each) => each.name === name);
    const version = alias && previous(alias, versions);
    if (!version) return this.refresh();
    const body = [
      h("p", `It runs ${routing(alias)}. Every new start will run version ${version}.`),
      await this.#difference(alias.routes.find((route) => route.version !== version).version, version),
    ];
    const back = () => this.#setRoutes(name, [{ version, weight: 100 }]);
    dialog(`Roll ${name} back?`, body, "Roll back", back, "danger");
  }

  /** With no name, it creates an alias. */
  async #route(name) {
    const { versions, aliases } = await this.#read();
    const [first, second] = aliases.find((each) => each.name === name)?.routes ?? [];
    const options = versions.map(({ number }) => [number, versionName(number)]);
    const share = { type: "number", min: 0, max: 100, required: true, value: second?.weight ?? 10 };
    const weight = field("Its share, in percent", h("input", { name: "weight", ...share }));
    const showWeight = (version) => (weight.hidden = !version);
    showWeight(second);
    const others = [["", "None"], ...options];
    const body = [
      !name && field("Name", h("input", { name: "name", required: true, maxlength: 80 })),
      field("Version", select(options, first?.version, null, { name: "first" })),
      field("Second version", select(others, second?.version, showWeight, { name: "second" })),
      weight,
    ];
    dialog(name ? `Route ${name}` : "New alias", body, "Save", (form) => {
      const other = form.second && { version: form.second, weight: Number(form.weight) };
      const routes = [{ version: form.first, weight: 100 - (other.weight ?? 0) }, other];
      return this.#setRoutes(name ?? form.name, routes.filter(Boolean), !name);
    });
  }

  #setRoutes(name, routes, isNew) {
    const routingConfiguration = routes.map(({ version, weight }) => ({
      stateMachineVersionArn: `${this.arn}:${version}`,
      weight,
    }));
    const alias = isNew ? { name } : { stateMachineAliasArn: `${this.arn}:${name}` };
    const operation = `${isNew ? "Create" : "Update"}StateMachineAlias`;
    return this.#change(operation, { ...alias, routingConfiguration });
  }

  #deleteAlias(name) {
    const request = { stateMachineAliasArn: `${this.arn}:${name}` };
    const remove = () => this.#change("DeleteStateMachineAlias", request);
    const warning = h("p", "Starts and schedules that name it will fail.");
    dialog(`Delete the alias ${name}?`, warning, "Delete", remove, "danger");
  }

  #delete(number) {
    const request = { stateMachineVersionArn: `${this.arn}:${number}` };
    const remove = () => this.#change("DeleteStateMachineVersion", request);
    const warning = h("p", "Executions that have started on it run on. This cannot be undone.");
    dialog(`Delete version ${number}?`, warning, "Delete", remove, "danger");
  }

  #change = (operation, request) => aws(operation, request).then(this.refresh);
}

const numberOf = ({ number }) => number;

/**
 * Where an alias rolls back to: the version that its last roll-out replaced, if that is recorded.
 * Otherwise it is the older of its two versions, or the one before its only one.
 */
function previous({ routes, description = "" }, versions) {
  const numbers = routes.filter(({ weight }) => weight > 0).map(({ version }) => version);
  const [, moved, replaced] = description.match(LAST_MOVE)?.map(Number) ?? [];
  const stands = moved && numbers.filter((number) => number !== replaced).join() === `${moved}`;
  if (stands && versions.some(({ number }) => number === replaced)) return replaced;
  if (numbers.length > 1) return Math.min(...numbers);
  return versions.find(({ number }) => number < numbers[0])?.number;
}
