"use strict";

// The page is whole without this script, which only hides and reorders transcripts.
const form = document.getElementById("filters");
const list = document.getElementById("transcripts");

function matches(episode, filter) {
  const same = (name) => !filter[name] || episode.element.dataset[name] === filter[name];
  return (
    ["environment", "task", "outcome"].every(same) &&
    (!filter.least || episode.reward >= Number(filter.least)) &&
    (!filter.most || episode.reward <= Number(filter.most)) &&
    episode.text.includes(filter.text.toLowerCase())
  );
}

function show(episodes) {
  const filter = Object.fromEntries(new FormData(form));
  for (const episode of episodes) episode.element.hidden = !matches(episode, filter);
  const count = episodes.filter((episode) => !episode.element.hidden).length;
  document.getElementById("shown").textContent =
    `Showing ${count.toLocaleString("en")} of ${episodes.length.toLocaleString("en")}`;
}

function reorder(episodes) {
  const sign = Number(form.elements.order.value);
  const rank = (episode) => (Number.isNaN(episode.reward) ? Number.MAX_VALUE : sign * episode.reward);
  const ordered = sign ? [...episodes].sort((a, b) => rank(a) - rank(b)) : episodes;
  list.append(...ordered.map((episode) => episode.element));
}

if (form) {
  const episodes = [...list.children].map((element) => ({
    element,
    reward: parseFloat(element.dataset.reward),
    text: element.textContent.toLowerCase(),
  }));
  form.hidden = false;
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => show(episodes));
  form.elements.order.addEventListener("input", () => reorder(episodes));
  show(episodes);
}
