// In the dashboard, a link or a point changes the view without loading the page again.
document.addEventListener("click", (event) => {
  const search = event.target.closest("a[href^='?']")?.getAttribute("href");
  if (!search || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  dash_clientside.set_props("location", { search });
  if (!event.target.closest(".segments")) scrollTo(0, 0);
});

// A prediction is answered at the top of the page.
document.addEventListener("keydown", ({ key, target }) => {
  if (key === "Enter" && target.id === "predict") scrollTo(0, 0);
});

document.addEventListener("point", ({ detail: point }) => {
  if (!point) return;
  const query = new URLSearchParams(document.querySelector("#tabs [href*='tab=point']").search);
  query.set("point", point);
  dash_clientside.set_props("location", { search: `?${query}` });
  scrollTo(0, 0);
});
