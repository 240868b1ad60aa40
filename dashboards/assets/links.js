// In the dashboard, a link to another view changes the URL without loading the page again.
document.addEventListener("click", (event) => {
  const search = event.target.closest("a[href^='?']")?.getAttribute("href");
  if (!search || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  dash_clientside.set_props("location", { search });
});
