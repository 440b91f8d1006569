// Runs before the page is drawn, so that it never flashes in the other theme. A browser may forbid storage.
function rememberedTheme(chosen) {
  try {
    if (chosen) localStorage.setItem("tensorbaton-theme", chosen);
    return localStorage.getItem("tensorbaton-theme") ?? "";
  } catch {
    return chosen ?? "";
  }
}
document.documentElement.dataset.theme = rememberedTheme();
