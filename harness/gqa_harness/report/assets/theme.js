// The system's theme, unless the reader has chosen the other.

const THEME = "gqa-harness-theme";
const rootStyle = document.documentElement.style;

function withStorage(use) {
  try {
    use(localStorage);
  } catch {} // a sandboxed page has none, and then forgets the choice
}

withStorage((storage) => (rootStyle.colorScheme = storage.getItem(THEME) ?? ""));
$("#theme").onclick = () => {
  const dark = rootStyle.colorScheme ? rootStyle.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  rootStyle.colorScheme = dark ? "light" : "dark";
  withStorage((storage) => storage.setItem(THEME, rootStyle.colorScheme));
};
