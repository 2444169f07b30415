// The light and dark themes, and their colours for the charts.

const colours = new Map();

/** A colour of style.css, as `[red, green, blue]`. */
function rgb(name) {
  if (!colours.has(name)) {
    const probe = document.body.appendChild(document.createElement("i"));
    probe.style.color = `var(--${name})`;
    colours.set(name, getComputedStyle(probe).color.match(/[\d.]+/g).slice(0, 3).map(Number));
    probe.remove();
  }
  return colours.get(name);
}

const colour = (name, opacity = 1) => `rgb(${rgb(name).join(" ")} / ${opacity})`;

const THEME_KEY = "ipubuild-profile-theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const rootStyle = document.documentElement.style;

/** A browser may refuse storage to a local file. The theme then lasts only as long as the page. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function recolour() {
  colours.clear();
  redrawAll();
}

rootStyle.colorScheme = withStorage((storage) => storage.getItem(THEME_KEY)) ?? "";
prefersDark.onchange = recolour;
byId("theme").onclick = () => {
  const isDark = rootStyle.colorScheme ? rootStyle.colorScheme === "dark" : prefersDark.matches;
  rootStyle.colorScheme = isDark ? "light" : "dark";
  withStorage((storage) => storage.setItem(THEME_KEY, rootStyle.colorScheme));
  recolour();
};
