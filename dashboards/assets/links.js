// In the dashboard, a link or a point changes the view without loading the page again.
document.addEventListener("click", (event) => {
  const search = event.target.closest("a[href^='?']")?.getAttribute("href");
  if (!search || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  dash_clientside.set_props("location", { search });
});

document.addEventListener("point", ({ detail: point }) => {
  if (!point) return;
  const query = new URLSearchParams(document.querySelector("#tabs [href*='tab=point']").search);
  query.set("point", point);
  dash_clientside.set_props("location", { search: `?${query}` });
  scrollTo(0, 0);
});
