// Keys, and following a run as it is written. Every page also works without this script.
const POLL_MS = 2000;

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select")) return;
  const rows = [...document.querySelectorAll(".list tbody a")];
  if (rows.length && (event.key === "j" || event.key === "k")) {
    const place = rows.indexOf(document.activeElement) + (event.key === "j" ? 1 : -1);
    rows[Math.max(0, Math.min(rows.length - 1, place))].focus();
    return;
  }
  // In a box of text that scrolls, the arrows scroll it.
  if (event.key.startsWith("Arrow") && event.target.closest("pre, .steps")) return;
  const target = [...document.querySelectorAll("[data-keys]")].find((each) =>
    each.dataset.keys.split(" ").includes(event.key),
  );
  if (!target) return;
  event.preventDefault();
  target.matches("input") ? target.focus() : target.click();
});

// Shows each box's first error, without moving the page.
for (const box of document.querySelectorAll("pre, .steps")) {
  const mark = box.querySelector(".passage, .first-wrong");
  if (mark) box.scrollTop = mark.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 3;
}

// A request ends with what it asks for.
for (const box of document.querySelectorAll(".asked > :first-child pre")) box.scrollTop = box.scrollHeight;

async function follow(page) {
  try {
    const version = await (await fetch(page.dataset.poll)).text();
    if (version !== page.dataset.version) {
      const fresh = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
      const focused = document.activeElement;
      // What the reader has opened, chosen or typed stays as it is.
      for (const fold of fresh.querySelectorAll("details[id]")) fold.open = document.getElementById(fold.id)?.open ?? fold.open;
      for (const part of fresh.querySelectorAll("[data-live]")) {
        const shown = document.getElementById(part.id);
        if (shown?.matches("select") && (shown === focused || shown.value !== part.value)) continue;
        shown?.replaceWith(part);
      }
      if (!focused.isConnected) [...document.links].find((link) => link.href === focused.href)?.focus({ preventScroll: true });
      page.dataset.version = fresh.querySelector("[data-version]").dataset.version;
    }
    document.getElementById("lost").hidden = true;
  } catch {
    document.getElementById("lost").hidden = false;
  }
  setTimeout(follow, POLL_MS, page);
}

const page = document.querySelector("[data-version]");
if (page) setTimeout(follow, POLL_MS, page);
