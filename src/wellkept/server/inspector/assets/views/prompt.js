import { getAll } from "../api.js";
import { h } from "../dom.js";
import { lastPreview } from "../entries.js";
import explanation from "../explanation.js";
import { counted, number } from "../format.js";
import packed from "../packed.js";
import { chosenPolicy, described, MOST_TOKENS, policyControls, policyValues } from "../policies.js";
import { current, replace } from "../route.js";
import { empty, field, heading, live, redrawing, select } from "../widgets.js";

const FORMATS = { openai: "OpenAI Chat", responses: "OpenAI Responses", anthropic: "Anthropic", gemini: "Gemini" };
const TICKS = { notes: "Index of notes", today: "Today's date", relevant_only: "Only clear matches", no_profile: "Leave out the profile" };
const BUDGET = { least: 50, usual: 2000, most: 200_000 };
const RECORD = "record:";
const USED_SHOWN = 8;

/** Whether a control holds something that is on record for the agent's own prompts. A policy's settings have a dot. */
const isRecorded = (name) => ["budget", "format", "policy"].includes(name) || (name.includes(".") && !name.startsWith(RECORD));

export default async function prompt(space, params) {
  const title = heading("Prompt", "What the model would be given now. A preview writes nothing.");
  const [chats, types] = await Promise.all([space.getAll("/chats", { newest_first: true }), getAll("/record-types")]);
  const chat = params.chat ?? chats[0]?.id;
  if (!chat) return [title, empty("No chats", "A prompt is packed for a chat, and there is none here yet.")];
  const { budget, format, policy, configured } = await usual(space, chat);
  const settings = { query: "", system: "", budget, format, ...(!params.policy && policyValues(policy)), ...params, chat };
  const form = controls(settings, chats, types, configured);
  form.elements.chat.oninput = (event) => {
    event.stopPropagation(); // The preview waits for the new chat's settings.
    adoptSettings(form, space).finally(() => form.requestSubmit());
  };
  const expected = h("input", { value: params.expected ?? "", placeholder: "Some of its words, or an id" });
  const answer = h("div.results");
  let asked = expected.value;

  /** Reads the form and the question, and copies them to the address and to the links that lead to this preview. */
  function readForm() {
    const values = { ...Object.fromEntries(new FormData(form)), expected: asked };
    lastPreview.set(space.link("prompt"), values);
    if (form.isConnected && current().view === "prompt") replace(space.link("prompt", values));
    return values;
  }
  function refusal({ chat }) {
    if (!chats.some((each) => each.id === chat)) return empty("There is no such chat", "It was never begun, or it has been deleted. Choose another.");
    const wrong = form.querySelector("input:invalid");
    return wrong && empty(`Check “${wrong.labels[0].textContent}”`, `It must be a whole number from 1 to ${number(MOST_TOKENS)}.`);
  }
  const explain = redrawing(answer, async () => {
    const values = readForm();
    if (!asked.trim() || refusal(values)) return null;
    return explanation(space, await space.post("/context/explain", { ...request(values), expected: asked }, { chat: values.chat }));
  });
  async function results() {
    const values = readForm();
    const [shown] = await Promise.all([refusal(values) || preview(space, values, configured), explain()]);
    return shown;
  }
  function onsubmit(event) {
    event.preventDefault();
    asked = expected.value;
    explain();
  }
  const why = h("form.controls.asking", { onsubmit }, h("div.wide", {}, field("What did you expect it to know?", expected)), h("button.primary", {}, "Explain"));
  const [, shown] = live(form, results);
  return [title, form, why, answer, shown];
}

/** The settings that the agent last used for this chat, or else the configuration's. */
async function usual(space, chat) {
  const [known, { summary }] = await Promise.all([space.get("/context/settings", { chat }), space.get("/chat/summary", { chat })]);
  const configured = known.default_policy;
  const policy = summary && !configured ? { type: "rolling_summary" } : null;
  return { budget: known.default_budget ?? BUDGET.usual, format: "openai", policy, ...known.used[0], configured };
}

/** Sets the controls to the usual settings of the chosen chat. The form stays, so the keyboard keeps its place. */
async function adoptSettings(form, space) {
  const chat = form.elements.chat.value;
  const { budget, format, policy } = await usual(space, chat);
  if (form.elements.chat.value !== chat) return;
  const values = { budget, format, ...policyValues(policy) };
  for (const control of form.elements) {
    if (!isRecorded(control.name)) continue;
    control.value = values[control.name] ?? "";
    control.dispatchEvent(new Event("input"));
  }
}

async function preview(space, values, configured) {
  const { chat } = values;
  const isRolling = (chosenPolicy(values) ?? configured)?.type === "rolling_summary";
  const [context, { used }, summarised] = await Promise.all([
    space.post("/context", request(values), { chat }),
    space.get("/context/settings", { chat }),
    isRolling && space.get("/chat/summary", { chat }),
  ]);
  return [
    usedSettings(space, values, used),
    isRolling && !summarised.summary && h("p.notice", {}, "This chat has no summary yet, so its turns are shown in full as far as they fit. Your agent's process writes the summary. A preview does not."),
    await packed(space, chat, context, Number(values.budget)),
  ];
}

/** Links that preview with the settings of the agent's own prompts, and with the form's other values. */
function usedSettings(space, values, used) {
  if (!used.length) return h("div.meta", {}, "No prompt of the agent's is on record for this chat.");
  const others = Object.fromEntries(Object.entries(values).filter(([name]) => !isRecorded(name)));
  const links = used.map(({ budget, format, policy }) => {
    const href = space.link("prompt", { ...others, budget, format, ...policyValues(policy) });
    return h("a", { href }, `${counted(budget, "token")}, ${described(policy)}`);
  });
  const earlier = links.splice(USED_SHOWN);
  return [
    h("div.meta", {}, "The agent's own prompts used:", links),
    earlier.length > 0 && h("details", {}, h("summary", {}, counted(earlier.length, "earlier setting")), h("div.meta", {}, earlier)),
  ];
}

function request(values) {
  return {
    preview: true,
    budget: Number(values.budget),
    policy: chosenPolicy(values),
    format: values.format,
    query: values.query || null,
    system: values.system || null,
    notes: "notes" in values,
    today: "today" in values,
    relevant_only: "relevant_only" in values,
    profile: !("no_profile" in values),
    records: Object.keys(values).filter((name) => name.startsWith(RECORD)).map((name) => name.slice(RECORD.length)),
  };
}

function controls(settings, chats, types, configured) {
  const option = ({ id, title, private: isPrivate }) => h("option", { value: id, selected: id === settings.chat }, title ?? id, isPrivate && " (private)");
  const listed = chats.some((each) => each.id === settings.chat) ? chats : [{ id: settings.chat }, ...chats];
  const tick = (name, label) => h("label.tick", {}, h("input", { type: "checkbox", name, checked: name in settings }), label);
  const [policy, policySettings] = policyControls(settings, configured);
  return h(
    "form.controls.panel",
    { noValidate: true },
    field("Chat", h("select", { name: "chat" }, listed.map(option))),
    policy,
    budget(settings.budget),
    policySettings,
    h(
      "details",
      {},
      h("summary", {}, "System text, query, format, notes and records"),
      h(
        "div.controls",
        {},
        h("div.wide", {}, field("System text", h("textarea", { name: "system", rows: 1, value: settings.system }))),
        h("div.wide", {}, field("Recall for", h("input", { name: "query", value: settings.query, placeholder: "The newest question" }))),
        field("Format", select("format", FORMATS, settings.format)),
      ),
      h("div.meta", {}, Object.entries(TICKS).map((pair) => tick(...pair)), types.map(({ name }) => tick(RECORD + name, `Record: ${name}`))),
    ),
  );
}

/** The slider is logarithmic, so that small budgets are as easy to choose as large ones. */
function budget(tokens) {
  const exact = h("input", { type: "number", name: "budget", required: true, min: 1, max: MOST_TOKENS, value: tokens, oninput: follow });
  const slider = h("input", { type: "range", min: Math.log10(BUDGET.least).toFixed(2), max: Math.log10(BUDGET.most).toFixed(2), step: "0.05", oninput: lead });
  function follow() {
    slider.value = Math.log10(Math.max(1, exact.value));
    slider.ariaValueText = `${exact.value} tokens`;
  }
  function lead() {
    exact.value = Number((10 ** slider.value).toPrecision(2));
    slider.ariaValueText = `${exact.value} tokens`;
  }
  follow();
  return [h("div.wide", {}, field("Budget", slider)), field("Tokens", exact)];
}
