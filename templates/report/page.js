// Filters the table of cases. All rows are in the page; only the first matches are shown, so it stays quick.
const form = document.getElementById("filter");
if (form) {
  const STEP = 25;
  const rows = [...document.getElementById("rows").rows];
  const [count, more] = ["count", "more"].map((id) => document.getElementById(id));
  const fold = (text) => text.normalize("NFKC").toLowerCase();
  const texts = [];
  let limit = STEP;

  const update = () => {
    const { version, change, words } = Object.fromEntries(new FormData(form));
    const wanted = fold(words).split(/\s+/).filter(Boolean);
    let found = 0;
    rows.forEach((row, place) => {
      const matches =
        (!version || row.getAttribute("data-version") === version) &&
        (!change || row.getAttribute("data-change") === change) &&
        wanted.every((word) => (texts[place] ??= fold(row.textContent)).includes(word));
      const hidden = !matches || ++found > limit;
      if (row.hidden !== hidden) row.hidden = hidden;
    });
    const shown = found > limit ? `${limit.toLocaleString("en")} of ` : "";
    count.textContent = `${shown}${found.toLocaleString("en")} ${found === 1 ? "case" : "cases"}`;
    more.hidden = found <= limit;
  };

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    limit = STEP;
    update();
  });
  more.addEventListener("click", () => {
    limit += 4 * STEP;
    update();
  });
  // A browser may restore the form's values after this script has run.
  addEventListener("pageshow", update);
  form.hidden = false;
  update();
}
