// The search for a host. The address holds the choice, so it can be linked to.
"use strict";

const hostFacts = JSON.parse(byId("host-data").textContent);
const hostInAddress = () => hostFacts.find(({ name }) => name === new URLSearchParams(location.hash.slice(1)).get("host"));
{
  const field = byId("search"), card = byId("host");
  const choose = (name) => { location.hash = new URLSearchParams({ host: name }); };
  byId("host-names").append(...hostFacts.map(({ name }) => new Option("", name)));
  const show = () => {
    const host = hostInAddress();
    if (!host) return;
    const facts = element("dl", ...host.facts.map(([label, value]) => element("div", element("dt", label), element("dd", value))));
    const findings = element("ol", ...(host.findings ?? []).map((i) => document.querySelector("#overview .findings").children[i].cloneNode(true)));
    [facts.className, findings.className] = ["facts", "findings"];
    card.replaceChildren(element("h3", host.name), facts, findings);
    card.hidden = false;
    card.scrollIntoView({ block: "nearest" });
  };
  field.addEventListener("change", () => {
    const text = field.value.trim().toLowerCase();
    const host = hostFacts.find(({ name }) => name.toLowerCase() === text) ?? hostFacts.find(({ name }) => name.toLowerCase().includes(text));
    card.hidden = !text;
    if (!text) return;
    if (!host) return card.replaceChildren(`No host of this run is called “${field.value}”.`);
    choose(host.name);
    show();
  });
  document.addEventListener("click", ({ target }) => {
    const chip = target.closest(".hosts li");
    if (chip) choose(chip.textContent);
  });
  addEventListener("hashchange", show);
  show();
}
